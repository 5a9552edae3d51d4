size: tiny
shards: 1
synthetic: {patients: 40}
sizes:
  tiny:
    model: {hidden_size: 8, mlp_size: 16, layers: 1, heads: 1, head_size: 8}
    context: 64
experiments: [small]
experiment_definitions:
  small: {arms: [discrete_none, soft_rope], reference: discrete_none}
