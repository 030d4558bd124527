package inspect

import (
	"fmt"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

// describeTrace says where an arrival is now. leaves are grouped by state, and m is the first of them. partial
// says that the trace has more leaves, and copied that m descends from an edited copy.
func describeTrace(m *Message, leaves []record.Summary, partial, copied bool) string {
	switch {
	case len(leaves) == 1 && !partial && copied:
		return "An edited copy " + m.statusText()
	case len(leaves) == 1 && !partial:
		return "It " + m.statusText()
	}
	var counts []string
	n := 0
	for i := range leaves {
		n++
		if i+1 == len(leaves) || leaves[i+1].State != leaves[i].State {
			counts = append(counts, fmt.Sprintf("%d %s", n, leaves[i].State))
			n = 0
		}
	}
	text := fmt.Sprintf("It ended up as %d messages: %s.", len(leaves), strings.Join(counts, ", "))
	if partial {
		text = fmt.Sprintf("It became more messages than were looked at. Of the first %d: %s.", len(leaves), strings.Join(counts, ", "))
	}
	if m.State == record.Processed {
		return text
	}
	return fmt.Sprintf("%s Message %d %s", text, m.ID, m.statusText())
}

// statusText describes the state of a message, as the rest of a sentence that starts with "It".
func (m *Message) statusText() string {
	location := "in " + m.Channel + "/" + m.Queue
	if m.State.Waits() {
		return "is waiting " + location + ". " + m.WaitingReason
	}
	if m.State == record.Processed {
		return "was processed " + location + m.deliveryText() + "."
	}
	device := m.Device
	if device == record.FromFirstDevice {
		device = ""
	}
	if device != "" && device != m.Queue {
		location = "at " + device + " " + location
	}
	if m.Reason != "" {
		location += ": " + strings.TrimSuffix(m.Reason, ".")
	}
	switch m.State {
	case record.Filtered:
		return "was filtered " + location + "."
	case record.Shelved:
		return "is shelved, having failed " + location + "."
	}
	return "failed " + location + "."
}

// deliveryText says which destinations took a processed message, and whether it was handed over.
func (m *Message) deliveryText() (text string) {
	var took []string
	var last record.Step
	seen := map[string]bool{}
	for _, step := range m.History {
		last = step
		if m.destinations[last.Device] && last.Outcome == string(devices.Passed) && !seen[last.Device] {
			seen[last.Device] = true
			took = append(took, last.Device)
		}
	}
	if took != nil {
		text = " and delivered by " + strings.Join(took, " and ")
	}
	if last.Next != nil {
		text += ", then " + last.Reason + ", where it was not found"
	}
	return text
}
