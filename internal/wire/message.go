package wire

import (
	"math"
	"strings"
	"time"
)

// readMessage completes f from its message. date is the response's date header, or "".
func (f *Failure) readMessage(date string) {
	f.Code, f.Type = truncate(f.Code, maxName), truncate(f.Type, maxName)
	f.Message = truncate(f.Message, maxMessage)
	text := fold(f.Message)
	f.Words = maskNumbers(text)
	f.Limit, f.Used, f.Requested = -1, -1, -1
	// Every fact is a number, and the words before it say which.
	for i := 0; i < len(text); {
		n := numberLength(text[i:])
		if n == 0 {
			i++
			continue
		}
		f.readNumber(leadIn(text[:i]), text[i:], date)
		// Chinese puts "later" after the duration.
		if duration, rest, ok := cutDuration(text[i:]); ok && strings.HasPrefix(rest, "后") {
			f.MessageWait = max(f.MessageWait, duration)
		}
		i += n
	}
}

// Words returns a message as Failure.Words has it.
func Words(message string) string { return maskNumbers(fold(message)) }

func fold(message string) string { return strings.Join(strings.Fields(strings.ToLower(message)), " ") }

// leadIn strips what can stand between a phrase and its number.
func leadIn(before string) string {
	before = strings.TrimRight(before, ` :=~"'\`)
	for _, hedge := range [...]string{" about", " around", " approximately", " at least", " up to"} {
		before = strings.TrimSuffix(before, hedge)
	}
	return before
}

func (f *Failure) readNumber(before, from, date string) {
	switch {
	case endsInPhrase(before, "again in", "again after", "retry in", "retry after", "retry-after", "retrydelay", "wait", "wait for",
		"reset in", "resets in", "reset after", "resets after", "available in", "request in", "request after",
		"retrying in", "retry_after", "refresh in", "refreshes in", "refreshed in", "renews in", "等待"):
		duration, _, _ := cutDuration(from)
		f.MessageWait = max(f.MessageWait, duration)
	case endsInPhrase(before, "reset at", "resets at", "again at", "regain access on"):
		f.MessageWait = max(f.MessageWait, untilMoment(from, date))
	case endsInPhrase(before, "(actual/limit)"):
		f.Used = count(from)
		if rest, ok := strings.CutPrefix(from[numberLength(from):], "/"); ok {
			f.Limit = count(rest)
		}
	case endsInPhrase(before, "limit", "limit of", "max rpm", "max tpm", "max concurrency"), strings.HasSuffix(before, ") of"):
		// Google lists every quota that was passed, and one at 0 decides the matter.
		if n := count(from); f.Limit < 0 || n == 0 {
			f.Limit = n
		}
	case endsInPhrase(before, "used", "current") && f.Used < 0:
		f.Used = count(from)
	case endsInPhrase(before, "requested") && f.Requested < 0:
		f.Requested = count(from)
	}
}

func endsInPhrase(text string, phrases ...string) bool {
	for _, phrase := range phrases {
		if rest, ok := strings.CutSuffix(text, phrase); ok && (rest == "" || !isLetter(rest[len(rest)-1])) {
			return true
		}
	}
	return false
}

// untilMoment returns the time from date to the moment that starts text, or 0.
func untilMoment(text, date string) time.Duration {
	origin, ok := parseDate(date)
	if !ok {
		return 0
	}
	word, _, _ := strings.Cut(text, " ")
	moment, ok := parseDate(strings.ToUpper(strings.TrimRight(word, ".,;)")))
	for _, spoken := range [...]string{"2006-01-02 at 15:04 utc", "2006-01-02 15:04:05 utc"} { // Anthropic, LiteLLM
		if t, err := time.ParseInLocation(spoken, truncate(text, len(spoken)), time.UTC); err == nil {
			moment, ok = t, true
		}
	}
	if !ok {
		return 0
	}
	return min(max(moment.Sub(origin), 0), maxDuration)
}

// numberLength returns the length of the number that starts s, with its
// fraction and thousands separators, or 0.
func numberLength(s string) int {
	digitAt := func(i int) bool { return i < len(s) && isDigit(s[i]) }
	i := 0
	for digitAt(i) {
		i++
		if digitAt(i+1) && (s[i] == '.' || s[i] == ',' && digitAt(i+2) && digitAt(i+3) && !digitAt(i+4)) {
			i++
		}
	}
	return i
}

// count returns the number that starts s, or -1. It rounds up, so that a limit of 0.5 is not one of 0.
func count(s string) int64 {
	end := numberLength(s)
	n, _, ok := cutNumber(strings.ReplaceAll(s[:end], ",", ""))
	if !ok {
		return -1
	}
	switch word, _ := cutLetters(strings.TrimPrefix(s[end:], " ")); word {
	case "k":
		n = math.Round(n * 1e3)
	case "m", "million":
		n = math.Round(n * 1e6)
	}
	return int64(math.Ceil(min(n, maxFigure)))
}

func maskNumbers(text string) string {
	masked := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if isDigit(c) {
			i += numberLength(text[i:]) - 1
			c = '#'
		}
		masked = append(masked, c)
	}
	return string(masked)
}
