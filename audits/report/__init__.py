"""What an audit found, as data, in words and as a page. A release card shares the page's parts."""
