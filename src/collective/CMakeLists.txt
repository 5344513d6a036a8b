baton_layer(collective)
