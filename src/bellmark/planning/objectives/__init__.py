"""What each objective needs beyond a discounted solve."""
