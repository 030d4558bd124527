package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/pasted"
)

// A Filter selects the messages of a queue that meet all of its conditions.
// The zero Filter selects all.
type Filter struct {
	State State `json:"state,omitempty"`
	// Since and Until select the messages that were received at Since or later, and before Until.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Key and Device must match exactly. Each of Fields must match as a whole, in any letter case and spacing.
	Key    string            `json:"key,omitempty"`
	Device string            `json:"device,omitempty"`
	Fields map[string]string `json:"fields,omitempty"`
	// Split is the id of a split in hex digits, and selects its parts.
	Split string `json:"split,omitempty"`
	// Reason is text to find in the reason. Letter case and spacing are ignored. It may start with "DEVICE: ".
	Reason string `json:"reason,omitempty"`
	// Cause must equal the cause of the reason, as package cause computes it.
	Cause string `json:"cause,omitempty"`
	// Contains is bytes to find in the body as received. Text is also found with other spacing: see [pasted.Pattern].
	Contains []byte `json:"contains,omitempty"`
	// SkipsRestricted keeps Contains from looking into restricted messages.
	SkipsRestricted bool `json:"skips_restricted,omitempty"`
}

// Normalized returns the filter with its values in the form that is stored. Encoding that form as JSON does not change it.
func (f Filter) Normalized() Filter {
	indexed := make(map[string]string, len(f.Fields))
	for name, value := range f.Fields {
		indexed[ValidText(name)] = IndexText(value)
	}
	f.Fields = indexed
	f.Key = IndexText(f.Key)
	// An empty value would select every message, so a blank one stays as it is. Lists show a colon after a device.
	f.Device = ValidText(cmp.Or(pasted.Trim(strings.TrimRight(pasted.Trim(f.Device), ":")), f.Device))
	f.Reason = ValidText(f.Reason)
	f.Cause = ValidText(cmp.Or(pasted.Trim(f.Cause), f.Cause))
	f.Since = f.Since.UTC()
	f.Until = f.Until.UTC()
	return f
}

func (f Filter) equal(other Filter) bool {
	a, errA := json.Marshal(f.Normalized())
	b, errB := json.Marshal(other.Normalized())
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// Narrows reports whether the filter has any condition besides its state.
func (f Filter) Narrows() bool { return !f.equal(Filter{State: f.State}) }

// IsIndexed reports whether one index contains exactly the messages that the filter selects.
func (f Filter) IsIndexed() bool {
	return !f.Narrows() || (len(f.Fields) == 1 && f.equal(Filter{Fields: f.Fields}))
}
