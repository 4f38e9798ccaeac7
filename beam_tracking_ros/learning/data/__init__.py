"""From bags to the arrays that training draws its batches from."""
