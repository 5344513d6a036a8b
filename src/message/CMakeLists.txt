baton_layer(message)
