package reference

import (
	"errors"
	"fmt"
	"regexp"
)

var (
	// metricFamily matches the name, the help, the type and the first series of one of Sluice's own metrics.
	metricFamily = regexp.MustCompile(`(?m)^# HELP (sluice_\w+) (.*)\n# TYPE \w+ (\w+)\n(.*)$`)
	metricLabel  = regexp.MustCompile(`[{,](\w+)="`)
)

// Metrics returns the page with Sluice's own metrics in a scrape, which is in Prometheus's text format.
func Metrics(scrape string) (string, error) {
	families := metricFamily.FindAllStringSubmatch(scrape, -1)
	if len(families) == 0 {
		return "", errors.New("the scrape has no metric of Sluice")
	}
	page := newPage("Metrics")
	page.WriteString("\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n")
	for _, family := range families {
		name := family[1]
		help := family[2]
		kind := family[3]
		series := family[4]
		var labels []string
		for _, label := range metricLabel.FindAllStringSubmatch(series, -1) {
			if label[1] != "le" { // the bound of a histogram's bucket
				labels = append(labels, label[1])
			}
		}
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", name, kind, codeList(labels), escape(help))
	}
	return page.String(), nil
}
