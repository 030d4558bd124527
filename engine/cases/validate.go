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
	if t.Input.HL7 != nil {
		return []devices.Problem{{Key: []string{"input", "hl7"}, Text: "hl7 is for what a test expects; give the message as body or file"}}
	}
	if !t.Expect.isEmpty() {
		return nil
	}
	return []devices.Problem{{
		Key:  []string{"expect"},
		Text: "the test expects nothing, and so could never fail; give outcome, reason, route, fields, sent or message",
	}}
}

// isEmpty reports whether there is nothing to compare.
func (e Expect) isEmpty() bool {
	if e.Outcome != "" || e.Reason != "" || e.Route != nil || len(e.Fields) > 0 || len(e.Sent) > 0 {
		return false
	}
	m := e.Message
	return m == nil || (m.bodyKeys() == nil && m.Key == "" && len(m.Meta) == 0 && len(m.HL7) == 0)
}

// Validate implements [devices.Validator].
func (r *Reply) Validate() []devices.Problem {
	problems := r.Content.Validate()
	if r.Status != 0 && (r.Status < 100 || r.Status > 599) {
		problems = append(problems, devices.Problem{Key: []string{"status"}, Text: "must be an HTTP status, from 100 to 599"})
	}
	twoFailures := r.Outage != "" && r.Refusal != ""
	failureAndResponse := r.isFailure() && r.isResponse()
	if twoFailures || failureAndResponse {
		problems = append(problems, devices.Problem{Text: "a reply is an outage, a refusal or an answer; give one of them"})
	}
	return problems
}

func (r Reply) isFailure() bool { return r.Outage != "" || r.Refusal != "" }

func (r Reply) isResponse() bool { return r.Status != 0 || r.Headers != nil || r.bodyKeys() != nil }

// isCustom reports whether a reply is more than the plain success that every call gets by default.
func (r Reply) isCustom() bool { return r.isResponse() || r.isFailure() }
