"""Each benchmark times our code beside a baseline, on the same input, and checks that they agree."""
