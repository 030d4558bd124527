package engine

import (
	"fmt"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

// where says where an arrival is now. ends are grouped by state, and m is the
// first of them. partial says that there are more ends, and copied that m comes from an edited copy.
func where(m *Message, ends []repository.Summary, partial, copied bool) string {
	switch {
	case len(ends) == 1 && !partial && copied:
		return "An edited copy " + m.fate()
	case len(ends) == 1 && !partial:
		return "It " + m.fate()
	}
	var counts []string
	for i, n := 0, 1; i < len(ends); i, n = i+1, n+1 {
		if i+1 == len(ends) || ends[i+1].State != ends[i].State {
			counts, n = append(counts, fmt.Sprintf("%d %s", n, ends[i].State)), 0
		}
	}
	text := fmt.Sprintf("It ended up as %d messages: %s.", len(ends), strings.Join(counts, ", "))
	if partial {
		text = fmt.Sprintf("It became more messages than were looked at. Of the first %d: %s.", len(ends), strings.Join(counts, ", "))
	}
	if m.State == repository.Processed {
		return text
	}
	return fmt.Sprintf("%s Message %d %s", text, m.ID, m.fate())
}

// fate says, to follow "it", what has become of a message.
func (m *Message) fate() string {
	place := "in " + m.Channel + "/" + m.Queue
	if m.State.Waits() {
		return "is waiting " + place + ". " + m.WaitingReason
	}
	if m.State == repository.Processed {
		return "was processed " + place + m.lastWord() + "."
	}
	if m.Device != "" && m.Device != m.Queue {
		place = "at " + m.Device + " " + place
	}
	if m.Reason != "" {
		place += ": " + strings.TrimSuffix(m.Reason, ".")
	}
	switch m.State {
	case repository.Filtered:
		return "was filtered " + place + "."
	case repository.Shelved:
		return "is shelved, having failed " + place + "."
	}
	return "failed " + place + "."
}

// lastWord says which destinations took a processed message, and whether it was handed over.
func (m *Message) lastWord() (text string) {
	var took []string
	var last record.Step
	seen := map[string]bool{}
	for _, last = range m.History {
		if m.destinations[last.Device] && last.Outcome == string(devices.Passed) && !seen[last.Device] {
			seen[last.Device], took = true, append(took, last.Device)
		}
	}
	if took != nil {
		text = " and delivered by " + strings.Join(took, " and ")
	}
	if strings.HasPrefix(last.Reason, "handed over") {
		text += ", then " + last.Reason + ", where it was not found"
	}
	return text
}
