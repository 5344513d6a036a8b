baton_layer(os)
