baton_layer(window)
