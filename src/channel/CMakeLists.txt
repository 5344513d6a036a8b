baton_layer(channel)
