package wire

// What base64 is taken to cost, in tokens. The real cost depends on what it
// shows, not on its size, and is known only when the call is settled.
const (
	mediaTokens     = 300 // an image, a recording, a file or a sealed thought
	signatureTokens = 20
)

// mediaLabels holds, by their heads, the names under which base64 is not text.
// Under any other name the model reads it letter by letter.
var mediaLabels = func() (table [256]struct{ head, tokens uint64 }) {
	add := func(tokens uint64, names ...string) {
		for _, name := range names {
			w := head([]byte(name))
			i := uint8(slot(w, 0))
			for table[i].head != 0 && table[i].head != w {
				i++
			}
			table[i].head, table[i].tokens = w, tokens
		}
	}
	add(mediaTokens, "data", "url", "uri", "bytes", "base64", "b64_json", "bytesBase64Encoded", "file", "file_data", "file_url", "document_url",
		"image", "images", "image_url", "image_base64", "imageBytes", "inputImage", "init_image", "mask", "maskImage", "result",
		"audio", "audio_url", "input_audio", "video", "video_url", "encrypted_content", "redactedContent")
	add(signatureTokens, "signature", "thoughtSignature", "thought_signature")
	return table
}()

// mediaCost returns what base64 costs under a label, or 0 if it is text there.
func mediaCost(label uint64) int64 {
	i := uint8(slot(label, 0))
	for mediaLabels[i].head != 0 && mediaLabels[i].head != label {
		i++
	}
	return int64(mediaLabels[i].tokens)
}

func namesMedia(label uint64) bool { return mediaCost(label) > 0 }

// isEncoded reports whether start is the start of a data URL or of base64.
func isEncoded(start []byte) bool {
	if startsWith(unsafeString(start), "data:") {
		return index(unsafeString(start), ": ") < 0 // but not a pasted event stream
	}
	for _, c := range start {
		if !isLetter(c) && !isDigit(c) && c != '+' && c != '/' && c != '-' && c != '_' && c != '\\' {
			return false
		}
	}
	return true
}
