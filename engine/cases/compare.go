package cases

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
)

// maxListed is the most calls that a failure lists.
const maxListed = 10

// A comparison checks one test's expectations against what happened.
type comparison struct {
	*suite
	test     int
	failures []Failure
	// restricted says that no failure may show the message's content.
	restricted bool
}

// notShown replaces a value of a restricted message.
const notShown = "(not shown, since it may hold a secret; leave the secrets unset to see it)"

// actual returns text that came from the message, as a failure may show it.
func (c *comparison) actual(text string) string {
	if c.restricted && text != "" {
		return notShown
	}
	return text
}

func (s *suite) run(ctx context.Context, i int) Result {
	start := time.Now()
	test := s.Tests[i]
	tr := s.follow(ctx, test)
	c := comparison{suite: s, test: i, restricted: tr.restricted}
	if tr.truncated {
		c.fail(nil, "the message became more than %d messages, or %s; look for a loop of branches", maxMessages, units.FormatSize(maxTotalBytes))
	} else {
		c.compareTrace(test.Expect, tr)
		if c.failures == nil {
			c.checkUnusedReplies(test.Replies, tr)
		}
	}
	result := Result{Name: printable(test.Name), Took: time.Since(start), Failures: c.failures, Opaque: tr.opaque}
	if c.failures != nil {
		slices.SortStableFunc(result.Failures, func(a, b Failure) int { return cmp.Compare(a.Line, b.Line) })
		result.Steps = tr.steps
	}
	return result
}

// fail records a failure. at is the path of YAML keys and indexes from expect to the expectation.
func (c *comparison) fail(at []string, format string, args ...any) {
	line := c.text.Line(append(testPath(c.test, "expect"), at...)...)
	c.failures = append(c.failures, Failure{line, c.secrets.String(fmt.Sprintf(format, args...))})
}

func (c *comparison) compareTrace(want Expect, tr *trace) {
	if want.Outcome != "" && want.Outcome != string(tr.end.State) {
		c.fail([]string{"outcome"}, "the outcome is %s, but %s was expected",
			printable(withReason(string(tr.end.State), c.actual(tr.end.Reason))), want.Outcome)
	}
	if !strings.Contains(tr.end.Reason, want.Reason) && !strings.Contains(c.secrets.String(tr.end.Reason), want.Reason) {
		c.fail([]string{"reason"}, "the reason is %q, which does not contain %q", c.actual(tr.end.Reason), want.Reason)
	}
	if want.Route != nil && !slices.EqualFunc(want.Route, tr.route, func(a, b string) bool { return c.fullName(a) == b }) {
		c.fail([]string{"route"}, "the route is [%s], but [%s] was expected", strings.Join(tr.route, ", "), strings.Join(want.Route, ", "))
	}
	c.compareEntries([]string{"fields"}, "the field", want.Fields, tr.fields)
	for _, device := range slices.Sorted(maps.Keys(want.Sent)) {
		c.compareCalls(device, want.Sent[device], tr.sent[c.shortName(device)])
	}
	if want.Message != nil {
		c.compareMessage(*want.Message, tr)
	}
}

// checkUnusedReplies fails a test that lists a reply which no call used, because the test did not run the case
// that it describes.
func (c *comparison) checkUnusedReplies(replies map[string]Replies, tr *trace) {
	for _, device := range slices.Sorted(maps.Keys(replies)) {
		list := replies[device]
		calls := len(tr.sent[c.shortName(device)])
		onlyDefaults := !slices.ContainsFunc(list, Reply.isCustom)
		if calls >= len(list) || (calls == 0 && onlyDefaults) {
			continue
		}
		// A test that was saved from a message has a refusal for each failure, even if the device failed before it
		// made a call.
		if refusal := list[calls].Refusal; refusal != "" && refusal == tr.end.Reason && calls == len(list)-1 {
			continue
		}
		text := fmt.Sprintf("reply %d to %s was never used, since its number of calls is %d", calls+1, device, calls)
		if tr.end.State == record.Queued {
			text += "; an outage, such as a 503, ends the test of a message"
		}
		line := c.text.Line(testPath(c.test, "replies", device, strconv.Itoa(calls))...)
		c.failures = append(c.failures, Failure{Line: line, Text: text})
	}
}

func (c *comparison) compareCalls(device string, want []Sent, got []rehearsal.Sent) {
	// A test may list the extra attempts or leave them out.
	fewer := slices.DeleteFunc(slices.Clone(got), func(s rehearsal.Sent) bool { return s.ExtraAttempt })
	if len(want) == len(fewer) {
		got = fewer
	}
	got = withoutRepeats(want, got)
	if len(want) != len(got) {
		var listed strings.Builder
		for _, call := range got[:min(len(got), maxListed)] {
			listed.WriteString("\n" + c.actual(printable(call.Target+"  "+string(call.Body))))
		}
		c.fail([]string{"sent", device}, "the number of calls by %s is %d, but %d was expected%s", device, len(got), len(want), &listed)
	}
	for n := range min(len(want), len(got)) {
		at := func(key string) []string { return []string{"sent", device, strconv.Itoa(n), key} }
		call := fmt.Sprintf("call %d by %s", n+1, device)
		// A statement that is written as a block ends in a line break, which is ignored.
		target := strings.TrimSpace(c.secrets.String(want[n].Target))
		gotTarget := strings.TrimSpace(got[n].Target)
		end, anyStart := strings.CutPrefix(target, AnyStart)
		matches := target == gotTarget || (anyStart && strings.HasSuffix(gotTarget, end))
		if target != "" && !matches {
			c.fail(at("target"), "%s has another target\n%s", call, c.actual(textDiff(target+"\n", gotTarget+"\n")))
		}
		// The names of headers are compared without regard to case, unless one matches exactly.
		headers := maps.Clone(got[n].Headers)
		for name := range want[n].Headers {
			for sentName, value := range got[n].Headers {
				if _, exact := got[n].Headers[name]; !exact && strings.EqualFold(name, sentName) {
					headers[name] = value
				}
			}
		}
		c.compareEntries(at("headers"), "in "+call+", the header", want[n].Headers, headers)
		charset := cmp.Or(got[n].Charset, formats.CharsetOfContentType(got[n].Headers["Content-Type"]))
		c.compareBody(at, call, want[n].Content, got[n].Body, charset)
		c.compareFields(at("hl7"), call, want[n].HL7, got[n].Body, charset)
	}
}

// withoutRepeats returns the calls without the repeats that want allows.
func withoutRepeats(want []Sent, got []rehearsal.Sent) (kept []rehearsal.Sent) {
	spare := len(got) - len(want)
	for _, call := range got {
		n := len(kept) - 1
		mayRepeat := spare > 0 && n >= 0 && n < len(want) && want[n].Repeats
		if mayRepeat && call.Target == kept[n].Target && bytes.Equal(call.Body, kept[n].Body) {
			spare--
			continue
		}
		kept = append(kept, call)
	}
	return kept
}

func (c *comparison) compareMessage(want Message, tr *trace) {
	at := func(key string) []string { return []string{"message", key} }
	c.compareBody(at, "the message", want.Content, c.secrets.Bytes(tr.end.Message.Body()), tr.end.Message.Charset())
	c.compareFields(at("hl7"), "the message", want.HL7, c.secrets.Bytes(tr.end.Message.Body()), tr.end.Message.Charset())
	if want.Key != "" && c.secrets.String(want.Key) != c.secrets.String(tr.end.Key) {
		c.fail(at("key"), "the key is %q, but %q was expected", c.actual(tr.end.Key), want.Key)
	}
	meta := MetaOf(tr.end.Message.Meta)
	for _, name := range slices.Sorted(maps.Keys(want.Meta)) {
		got, ok := meta[name]
		if !ok {
			c.fail(append(at("meta"), name), "the metadata has no %q, but %s was expected", name, printable(string(want.Meta[name])))
			continue
		}
		diff := jsonDiff(c.secrets.Bytes([]byte(want.Meta[name])), c.secrets.Bytes([]byte(got)))
		if diff != "" {
			c.fail(append(at("meta"), name), "the metadata has another %q\n%s", name, c.actual(diff))
		}
	}
}

// compareEntries compares the entries of want, and ignores any others in got.
func (c *comparison) compareEntries(at []string, what string, want, got map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(want)) {
		expected := c.secrets.String(want[name])
		if value, ok := got[name]; !ok {
			c.fail(append(slices.Clip(at), name), "%s %q is not set, but %q was expected", what, name, expected)
		} else if c.secrets.String(value) != expected {
			c.fail(append(slices.Clip(at), name), "%s %q is %q, but %q was expected", what, name, c.actual(value), expected)
		}
	}
}

// compareBody compares a body. It masks the secrets in want, because they are masked in got.
func (c *comparison) compareBody(at func(key string) []string, subject string, want Content, got []byte, charset string) {
	keys := want.bodyKeys()
	if keys == nil {
		return
	}
	expected := c.secrets.Bytes(want.bytes())
	var diff string
	if want.JSON != "" {
		diff = jsonDiff(expected, formats.TextOrBytes(got, charset))
	} else {
		diff = bodyDiff(expected, got, charset)
	}
	if diff != "" {
		c.fail(at(keys[0]), "%s has another body\n%s", subject, c.actual(diff))
	}
}
