"""Tables as people save them: the header below any title, separators, decimal marks and units."""
