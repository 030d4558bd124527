package cases

import (
	"fmt"

	"github.com/sluice-engine/sluice/devices"
)

// Validate implements [devices.Validator].
func (f *File) Validate() (problems []devices.Problem) {
	named := map[string]bool{}
	for i, test := range f.Tests {
		if test.Name != "" && named[test.Name] {
			problems = append(problems, devices.Problem{Key: testPath(i, "name"), Text: fmt.Sprintf("%q is already the name of a test above", test.Name)})
		}
		named[test.Name] = true
	}
	return problems
}

// Validate implements [devices.Validator].
func (t *Test) Validate() []devices.Problem {
	e, m := t.Expect, t.Expect.Message
	if e.Outcome != "" || e.Reason != "" || e.Route != nil || len(e.Fields)+len(e.Sent) > 0 || m != nil && (m.ways() != nil || m.Key != "" || len(m.Meta) > 0) {
		return nil
	}
	return []devices.Problem{{Key: []string{"expect"}, Text: "the test expects nothing, and so could never fail; give outcome, reason, route, fields, sent or message"}}
}

// Validate implements [devices.Validator].
func (r *Reply) Validate() []devices.Problem {
	problems := r.Content.Validate()
	if r.Status != 0 && (r.Status < 100 || r.Status > 599) {
		problems = append(problems, devices.Problem{Key: []string{"status"}, Text: "must be an HTTP status, from 100 to 599"})
	}
	if r.Outage != "" && r.Refusal != "" || r.Outage+r.Refusal != "" && r.answers() {
		problems = append(problems, devices.Problem{Text: "a reply is an outage, a refusal or an answer; give one of them"})
	}
	return problems
}

func (r Reply) answers() bool { return r.Status != 0 || r.Headers != nil || r.ways() != nil }

// given reports whether a reply is more than the plain success that every call gets by default.
func (r Reply) given() bool { return r.answers() || r.Outage+r.Refusal != "" }
