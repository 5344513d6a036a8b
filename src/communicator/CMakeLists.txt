baton_layer(communicator)
