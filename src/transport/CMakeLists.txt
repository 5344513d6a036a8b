baton_layer(transport)
