package wire

// skimValue reads on in a container that is being skimmed.
func (s *scanner) skimValue(p []byte, from int, v visitor) int {
	var i int
	if s.token != tokenNone {
		i = s.readString(p, from, v)
	} else {
		i = s.skim(p, from)
	}
	if s.capturing {
		s.gather(p[from:i], false, MaxErrorBody)
	}
	if s.skimDepth == 0 {
		s.endValue()
		if s.capturing {
			s.capturing = false
			v.value(s.node.tag, s.buf, false)
		}
	}
	return i
}

// skim passes over a container in which no member matters by name, and counts
// its strings if they are text. Names count too: "role", "user" and "content"
// come to the three tokens that frame a message.
//
// Nearly every byte of a large body passes through this loop, which is why it
// repeats the simplest case of readString and takeText in place of calling them.
func (s *scanner) skim(p []byte, i int) int {
	use := s.node.use
	punctuation := use.punctuation()
	for i < len(p) {
		c := p[i]
		i++
		switch {
		case c == '"':
			var w uint64
			end := len(p)
			if i+8 <= len(p) {
				w = word(p, i)
				if n := first((equal(w, '"') | equal(w, '\\')) & highs); n < 8 && byte(w>>(8*n&63)) == '"' {
					end, w = i+n, keep(w, n)
				} else if end = stringEnd(p, i); end-i < 8 {
					w = keep(w, end-i)
				}
			}
			if end == len(p) || end-i >= probeLength && use.counted() && namesMedia(s.label) {
				s.beginString()
				return i
			}
			if use.counted() {
				s.label = w
				if !s.sawRole {
					s.sawRole = mayBeRole(w)
				}
				s.text.addTokens(punctuation)
				if !s.text.skip(len(separator) + end - i) {
					s.text.add(separator)
					s.text.add(p[i:end])
				}
			}
			i = end + 1
			if i < len(p) && (p[i] == ':' || p[i] == ',' && !s.skimNumber) {
				i++
			}
		case c == '{' || c == '[':
			s.skimDepth++
		case c == '}' || c == ']' || c == ',':
			if s.skimNumber {
				s.skimNumber = false
				s.text.addTokens(1) // a prompt can be a list of token ids
			}
			if c != ',' {
				s.skimDepth--
				if s.skimDepth == 0 {
					return i
				}
			}
		case use == useNumbers:
			i = numbersEnd(p, i)
		case literalBytes[c]:
			s.skimNumber = use.counted()
		case c != ':' && !isSpace(c):
			s.expect = expectBroken
			return i - 1
		}
	}
	return i
}

// takeText counts a piece of a string of text.
func (s *scanner) takeText(piece []byte, last bool) {
	if s.skimDepth > 0 {
		if s.length == 0 {
			s.text.addTokens(s.node.use.punctuation())
			s.text.add(separator)
		}
		if s.length < 8 {
			s.head |= head(piece) << (8 * s.length)
		}
		s.length += len(piece)
		if last {
			s.label = s.head
			s.sawRole = s.sawRole || mayBeRole(s.head)
		}
	}
	s.text.add(piece)
}

// probe holds back the start of a string that may be media, until it can tell.
func (s *scanner) probe(piece []byte, last bool) {
	held := len(s.buf)
	start := s.gather(piece, last || held+len(piece) >= probeLength, probeLength)
	switch {
	case len(start) == probeLength && isEncoded(start):
		// The label stays, for the rest of a list of images.
		s.token = tokenSkipped
		s.text.addTokens(mediaCost(s.label))
	case len(start) == probeLength || last:
		s.token = tokenText
		if held > 0 {
			s.takeText(s.buf[:held], false)
		}
		s.takeText(piece, last)
	}
}
