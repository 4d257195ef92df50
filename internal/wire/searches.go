package wire

// outputItemMembers are those of an item in the output of the Responses API.
var outputItemMembers = members{
	"type": value(tagItemType), "status": value(tagItemStatus), "action": object(members{"type": value(tagItemAction)}),
}

// searchCounter counts the web searches of an answer whose usage gives no figure for them.
type searchCounter struct {
	// A stream announces each search and then lists them all. Only the list tells a search from the opening of a page, which is free.
	announced, listed int64
	hasList           bool
	// These are of the item in progress.
	isSearch, isFree bool
}

func (c *searchCounter) enter(bracket byte) {
	if bracket == '[' {
		c.listed, c.hasList = 0, false
	}
	c.isSearch, c.isFree = false, false
}

func (c *searchCounter) value(t tag, text []byte) {
	switch t {
	case tagItemType:
		c.isSearch, c.hasList = string(text) == "web_search_call", true
	case tagItemStatus:
		c.isFree = c.isFree || string(text) != "completed"
	case tagItemAction:
		c.isFree = c.isFree || string(text) != "search"
	}
}

func (c *searchCounter) leave() {
	if c.isSearch && !c.isFree {
		c.listed++
	}
}

func (c *searchCounter) count() int64 {
	if c.hasList {
		return c.listed
	}
	return c.announced
}
