package module

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A label that is not listed stays in the metric's name, and a metric that is not listed cannot be expected in a case.
func TestEveryDocumentedMetricIsListedWithItsLabels(t *testing.T) {
	page, err := os.ReadFile("../../docs/operating.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile("(?m)^\\| `llmlimit_(\\w+)` \\|([`a-z, ]*)\\|.*\\|$").FindAllStringSubmatch(string(page), -1)
	if len(rows) != len(Metrics) {
		t.Errorf("%d metrics are documented, and %d listed", len(rows), len(Metrics))
	}
	for _, row := range rows {
		labels := strings.Fields(strings.NewReplacer("`", "", ",", "").Replace(row[2]))
		if listed, ok := Metrics[row[1]]; !ok || !slices.Equal(listed, labels) {
			t.Errorf("%s has the labels %v, and is listed with %v", row[1], labels, listed)
		}
		for _, label := range labels {
			if !slices.Contains(Labels, label) {
				t.Errorf("no proxy is told to cut %s from %s", label, row[1])
			}
		}
	}
}
