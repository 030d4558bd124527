package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

// describeTrace says where an arrival is now. leaves are grouped by state, and m is the first of them. partial
// says that the trace has more leaves, and subject is what to call m if it is the only one.
func describeTrace(m *Message, leaves []record.Summary, partial bool, subject string) string {
	if len(leaves) == 1 && !partial {
		return subject + " " + m.statusText()
	}
	var counts []string
	n := 0
	for i := range leaves {
		n++
		if i+1 == len(leaves) || leaves[i+1].Status() != leaves[i].Status() {
			counts = append(counts, fmt.Sprintf("%d %s", n, leaves[i].Status()))
			n = 0
		}
	}
	text := fmt.Sprintf("It ended up as %d messages: %s.", len(leaves), strings.Join(counts, ", "))
	if partial {
		text = fmt.Sprintf("It became more messages than were looked at. Of those %d: %s.", len(leaves), strings.Join(counts, ", "))
	}
	if m.State == record.Processed && m.MovedTo == "" {
		return text
	}
	return fmt.Sprintf("%s Message %d %s", text, m.ID, m.statusText())
}

// subjectText returns what to call a message in the answer, which says if it is a copy or descends from one.
func (tree traceTree) subjectText(id int64) string {
	ancestry := tree.ancestry(id)
	switch {
	case slices.ContainsFunc(ancestry, func(id int64) bool { return tree[id].CopyOf() != 0 }):
		return "An edited copy"
	case slices.ContainsFunc(ancestry, func(id int64) bool { return tree[id].CopiedByJob }):
		return "A copy"
	}
	return "It"
}

// addChangedValue says that a fix does not have the searched value. only says that the answer is about that fix alone.
func (t *Trace) addChangedValue(change changedValue, only bool) {
	t.ValueChanged = true
	if only {
		t.Where = fmt.Sprintf("It %s, which %s", change.text(), t.Subject.statusText())
	} else {
		t.Where += fmt.Sprintf(" Message %d %s.", change.original.ID, change.text())
	}
}

// describeCopies mentions copies that do not decide the answer. It leaves out their states, which could be taken for it.
func describeCopies(copies []record.Summary) string {
	switch len(copies) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf(" This does not count message %d, which is a separate copy.", copies[0].ID)
	}
	return fmt.Sprintf(" This does not count %d separate copies.", len(copies))
}

// statusText describes the state of a message, as the rest of a sentence that starts with "It".
func (m *Message) statusText() string {
	location := "in " + m.Channel + "/" + m.Queue
	switch {
	case m.State.Waits():
		return "is waiting " + location + ". " + m.WaitingReason
	case m.FixPurged:
		return "was replaced by a fix " + location + ". The fix has been purged, so its result is no longer known."
	case m.ReplacedBy != 0:
		return fmt.Sprintf("was replaced by a fix %s, which is message %d.", location, m.ReplacedBy)
	case m.Replaced:
		return "was replaced by a fix " + location + ", for which nothing was stored."
	case m.MovedTo != "":
		return "was moved from " + m.Channel + "/" + m.Queue + " to " + m.MovedTo + ", where it was not found."
	case m.State == record.Processed:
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
