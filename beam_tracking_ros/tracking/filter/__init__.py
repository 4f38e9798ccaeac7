"""The filter that holds the belief over beams, with what feeds it: the site memory and the priors."""
