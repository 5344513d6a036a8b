baton_layer(bootstrap)
