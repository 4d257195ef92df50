package policy

import "time"

// Node is a value in another of the user's files, such as a workload, that is
// read by the rules of a configuration. A bad value yields zero, and Read
// returns the first error.
type Node struct{ n node }

// Fields maps each key that a mapping may have to its reader.
type Fields map[string]func(Node)

// Read runs read on a JSON document. Its error is a *ConfigError.
func Read(json []byte, read func(Node)) error {
	if len(json) > 0 {
		if reason := syntaxProblem(string(json)); reason != "" {
			return &ConfigError{Reason: reason}
		}
	}
	_, err := readDocument(string(json), false, onNode(read))
	return err
}

func onNode(read func(Node)) func(node) { return func(n node) { read(Node{n}) } }

// Object reads a mapping with fixed keys, in any letter case. Others are errors.
func (n Node) Object(known Fields) {
	readers := fields{}
	for name, read := range known {
		readers[name] = onNode(read)
	}
	n.n.object(readers)
}

// Entries reads a mapping with any keys.
func (n Node) Entries(read func(key string, value Node)) {
	n.n.entries(cleanKey(anyText), func(key string, value node) { read(key, Node{value}) })
}

// List reads a list, or a lone item as a list of one.
func (n Node) List(read func(item Node)) { n.n.list(onNode(read)) }

// IsList reports whether the value is written as a list.
func (n Node) IsList() bool { return n.n.value.IsArray() }

// Text reads a string.
func (n Node) Text() string { return n.n.text(anyText) }

func anyText(text string) (string, error) { return text, nil }

// Choice reads one of names, and returns its index.
func (n Node) Choice(names ...string) int { return n.n.choice(names...) }

// Bool reads true or false.
func (n Node) Bool() bool { return n.n.boolean() }

// Count reads a whole number, such as 200k.
func (n Node) Count(least, most int64) int64 { return n.n.count(least, most) }

// Ratio reads a number that may be a fraction or a percentage.
func (n Node) Ratio(least, most float64) float64 { return n.n.ratio(least, most) }

// Duration reads a duration with its unit.
func (n Node) Duration(least, most time.Duration) time.Duration { return n.n.duration(least, most) }

// Fail records an error at this value, unless there is one already.
func (n Node) Fail(format string, args ...any) { n.n.fail(format, args...) }
