package api

// Showing says what a write's answer holds that its caller did not supply. The right to write is no right
// to read, so the gateway leaves that out for a token that may call none of the Readers.
type Showing struct {
	// Readers name the operations that read the same thing.
	Readers []string
	// Fields are the members that hold it. With none it is the whole answer, and such a token gets {}.
	Fields []string
}

// Shows declares that a write answers with something that was already stored.
func (o Operation) Shows(readers ...string) Operation { o.Showing.Readers = readers; return o }

// In narrows Shows to some members of the answer, for a write whose caller needs the rest, such as a new ID.
func (o Operation) In(fields ...string) Operation { o.Showing.Fields = fields; return o }
