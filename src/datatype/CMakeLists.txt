baton_layer(datatype)
