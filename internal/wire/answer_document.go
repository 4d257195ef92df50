package wire

// documentState is what is known of the JSON document in progress.
type documentState struct {
	mark                   int64   // the text's, when the document began
	pending                figures // not yet reported, since their object may be cut off
	iterations             [len(iterationFigures)]int64
	hasFigures, outputGrew bool
	itemEnded              bool
	errors                 errorParts
}

func (r *AnswerReader) enter(t tag, bracket byte) {
	switch {
	case t >= numPlainAnswerTags:
		r.bill.enter(t, bracket)
	case t == tagEmbedding:
		r.embedded = true
	case t == tagItemEnd:
		r.document.itemEnded = true
	case t == tagImage && bracket == '{':
		r.addImage()
	case t == tagDocument && bracket == '{':
		r.document = documentState{mark: r.json.text.mark()}
	}
}

func (r *AnswerReader) leave(t tag, bracket byte) {
	if bracket != '}' {
		return
	}
	switch t {
	case tagUsage, tagRunningUsage:
		r.takeFigures(t == tagRunningUsage)
	case tagItemUsage:
		r.takeItem()
	case tagInputDetails, tagCacheDetails, tagOutputDetails, tagPass, tagOutputItem:
		r.bill.leave(t)
	case tagDocument:
		r.takeFigures(false)
		if r.document.hasFigures {
			r.endFigures()
		}
		r.reportError()
	}
}

// takeItem takes one prompt's figures, on top of those of the prompts that have ended.
func (r *AnswerReader) takeItem() {
	item := &r.document.pending
	for t := range numFigures {
		if item.has(t) {
			item.set(t, item.get(t)+r.endedItems.get(t))
		}
	}
	ended := r.document.itemEnded || !r.lines.hasData
	if ended {
		r.endedItems.merge(item)
	}
	r.takeFigures(!ended)
}

func (r *AnswerReader) takeFigures(running bool) {
	// A pass that compacts the context is billed, but is left out of the figures beside the list.
	// DashScope's apps have only the list.
	for i, t := range iterationFigures {
		if sum := r.document.iterations[i]; sum > r.document.pending.get(t) {
			r.document.pending.set(t, sum)
		}
	}
	if r.document.pending.seen == 0 {
		return
	}
	r.document.iterations = [len(iterationFigures)]int64{}
	r.document.hasFigures = true
	r.document.outputGrew = r.document.outputGrew || r.document.pending.get(tagOutput) > r.reported.get(tagOutput)
	r.reported.merge(&r.document.pending)
	r.document.pending, r.running = figures{}, running
	r.figuresMark = r.json.text.mark()
}

// endFigures ends a document that had figures. They cover its text, wherever in it they stood.
func (r *AnswerReader) endFigures() {
	r.figuresMark = r.json.text.mark()
	r.running = r.running || r.figuresMark != r.document.mark
	if r.document.outputGrew {
		r.outputMark = r.figuresMark
	}
}

func (r *AnswerReader) value(t tag, text []byte, quoted bool) {
	if t < numFigures {
		r.document.pending.set(t, parseCount(text))
		r.lines.spoil()
		return
	}
	if t >= numPlainAnswerTags { // an event that repeats it tells nothing new, so it spoils no template
		r.bill.value(t, text)
		return
	}
	if len(text) > 0 && r.note(t, text, quoted) {
		r.lines.spoil()
	}
}

// note takes a value that is not a figure, and reports whether it meant anything.
func (r *AnswerReader) note(t tag, text []byte, quoted bool) bool {
	switch t {
	case tagDocument: // the DONE of "data: [DONE]"
		r.finished = true
	case tagFinishReason:
		if string(text) == "null" { // DashScope's is a string
			return false
		}
		r.finished = true
		r.progress.noteFinishReason(unsafeString(text))
	case tagItemEnd:
		r.document.itemEnded = true
	case tagStatus:
		r.progress.noteStatus(unsafeString(text))
	case tagRequestID, tagID, tagTaskID:
		r.progress.noteID(t, text)
	case tagType:
		return r.noteType(unsafeString(text))
	case tagImage:
		r.addImage()
	case tagToolResult:
		if len(text) >= probeLength && isEncoded(text[:probeLength]) {
			r.addImage()
		}
	case tagMediaType:
		if startsWith(unsafeString(text), "image") {
			r.images++
		}
	case tagEmbedding:
		r.embedded = true
	case tagMedia:
		r.media = true
	case tagIterationInput, tagIterationRead, tagIterationWrite, tagIterationOutput:
		count := max(parseCount(text), 0)
		r.document.iterations[t-tagIterationInput] += count
		r.bill.passes.figures[t-tagIterationInput] = count
	case tagInstanceTokens:
		r.instanceTokens += max(parseCount(text), 0)
	default:
		return r.document.errors.note(t, text, quoted)
	}
	return true
}

func (r *AnswerReader) addImage() {
	r.images, r.media = r.images+1, true
	r.lines.spoil()
}

func (r *AnswerReader) noteType(name string) bool {
	switch name {
	case "error":
		r.document.errors.declared = true
	case "message_stop":
		r.finished = true
	case "response.web_search_call.completed":
		r.bill.searches.announced++
	case "image_generation.completed", "image_edit.completed":
		r.addImage()
	case "image_generation.partial_image", "image_edit.partial_image", "response.image_generation_call.partial_image", "speech.audio.delta":
		r.media = true
	default:
		return false
	}
	return true
}
