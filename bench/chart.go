package main

import (
	"fmt"
	"strconv"
)

// chart draws the rates of Sluice and its peers as bars, with a scale for each kind of work.
func (r *report) chart() []byte {
	const width, labels, bars, row = 680, 150, 440, 26
	type bar struct{ label, rate, colour string }
	const ours, peer, baseline = "#0f766e", "#64748b", "#cbd5e1"
	var body []byte
	y := 8
	for _, panel := range []struct {
		title string
		bars  []bar
	}{
		{"Stored, then processed, in batches of 500", []bar{
			{label: "Sluice", rate: "batch/sluice", colour: ours},
			{label: "watermill-sql", rate: "batch/watermill", colour: peer},
			{label: "River", rate: "batch/river", colour: peer},
		}},
		{"Drained in strict order", []bar{
			{label: "Sluice", rate: "regular/sluice", colour: ours},
			{label: "watermill-sql", rate: "regular/watermill", colour: peer},
			{label: "River", rate: "regular/river", colour: peer},
			{label: "bare commits", rate: "regular/bare_commits", colour: baseline},
		}},
	} {
		most := 1.0
		for _, b := range panel.bars {
			most = max(most, r.Rates[b.rate])
		}
		y += row
		body = fmt.Appendf(body, `<text x="16" y="%d" font-weight="600">%s: messages a second</text>`+"\n", y-4, panel.title)
		for _, b := range panel.bars {
			length := int(r.Rates[b.rate] / most * bars)
			y += row
			rounded := int(r.Rates[b.rate]+5) / 10 * 10
			body = fmt.Appendf(body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labels-10, y-4, b.label)
			body = fmt.Appendf(body, `<rect x="%d" y="%d" width="%d" height="18" rx="2" fill="%s"/>`, labels, y-18, length, b.colour)
			body = fmt.Appendf(body, `<text x="%d" y="%d">%s</text>`+"\n", labels+length+8, y-4, thousands(rounded))
		}
		y += row / 2
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="14" fill="#0f172a">`+"\n"+
		`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", width, y+4, body)
}

func thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}
