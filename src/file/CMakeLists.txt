baton_layer(file)
