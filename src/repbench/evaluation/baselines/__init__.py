"""What a pretrained model has to beat. `repbench.config.baselines` lists them."""
