package simulate

import (
	"fmt"
	"unicode/utf8"
)

// The layout of the groups, in pixels. Each has a row: its name, and then in
// each panel two figures, each over a bar.
const (
	groupsHeading = 426
	firstRow      = 436
	rowHeight     = 46
	// These count from the top of a row.
	nameLine, figuresLine, rowBarTop = 15, 30, 35
	rowBarHeight                     = 6
	successWidth                     = 136
	latencyLeft                      = 152
	latencyWidth                     = panelWidth - latencyLeft
	// longestName, in characters, fits the picture even if all are wide.
	longestName = 56
)

// groups draws a row for each group of callers. All latencies share one scale.
func (p *picture) groups(without, with []GroupSummary) {
	var slowest Seconds
	for i := range with {
		slowest = max(slowest, without[i].Latency.P95, with[i].Latency.P95)
	}
	p.groupHeadings(firstPanel, "without")
	p.groupHeadings(secondPanel, "with")
	for i := range with {
		p.printf(`<g transform="translate(0 %d)"><title>%s</title>`, firstRow+i*rowHeight, escape(with[i].Name))
		p.printf(`<path d="M%d 0H%d" stroke="%s" stroke-opacity=".35"/>`, firstPanel, secondPanel+panelWidth, inkColour)
		p.printf(`<text x="%d" y="%d" font-weight="600">%s</text>`, firstPanel, nameLine, escape(shortName(with[i].Name)))
		p.groupResult(firstPanel, &without[i].Summary, slowest)
		p.groupResult(secondPanel, &with[i].Summary, slowest)
		p.printf(`</g>`)
	}
}

func (p *picture) groupHeadings(left int, withOrWithout string) {
	p.printf(`<text x="%d" y="%d" font-size="13">Calls that succeed</text>`, left, groupsHeading)
	p.printf(`<text x="%d" y="%d" font-size="13">Their latency, %s llmlimit</text>`, left+latencyLeft, groupsHeading, withOrWithout)
}

func (p *picture) groupResult(left int, s *Summary, slowest Seconds) {
	p.printf(`<text x="%d" y="%d">%d of %d</text>`, left, figuresLine, s.Succeeded, s.Calls)
	if s.Calls == 0 {
		return
	}
	succeeded := successWidth * float64(s.Succeeded) / float64(s.Calls)
	p.rowBar(admittedColour, float64(left), succeeded)
	p.rowBar(failedColour, float64(left)+succeeded, successWidth-succeeded)
	if s.Latency.P95 == 0 { // nothing succeeded
		return
	}
	left += latencyLeft
	p.printf(`<text x="%d" y="%d">median %s, p95 %s</text>`, left, figuresLine, s.Latency.P50, s.Latency.P95)
	p.rowBar(tailColour, float64(left), latencyWidth*float64(s.Latency.P95/slowest))
	p.rowBar(medianColour, float64(left), latencyWidth*float64(s.Latency.P50/slowest))
}

// rowBar is at least a pixel wide, so that a lone failure shows.
func (p *picture) rowBar(colour string, left, width float64) {
	if width > 0 {
		p.printf(`<rect fill="%s" x="%.1f" y="%d" width="%.1f" height="%d"/>`, colour, left, rowBarTop, max(width, 1), rowBarHeight)
	}
}

// shortName keeps both ends of a long name, since names that are alike tend to differ at one of them.
func shortName(name string) string {
	if utf8.RuneCountInString(name) <= longestName {
		return name
	}
	characters := []rune(name)
	return fmt.Sprintf("%s…%s", string(characters[:longestName/2]), string(characters[len(characters)-longestName/2+1:]))
}
