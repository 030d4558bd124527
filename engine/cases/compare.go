package cases

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

// maxListed is the most calls that a failure lists.
const maxListed = 10

// A comparison holds one test's expectations against what happened.
type comparison struct {
	*suite
	test     int
	failures []Failure
	// hidden says that no failure may show what the message holds.
	hidden bool
}

// notShown stands for a value of a restricted message.
const notShown = "(not shown, since it may hold a secret; leave the secrets unset to see it)"

// actual returns text that came from the message, as a failure may show it.
func (c *comparison) actual(text string) string {
	if c.hidden && text != "" {
		return notShown
	}
	return text
}

func (s *suite) run(ctx context.Context, i int) Result {
	start, test := time.Now(), s.Tests[i]
	j := s.follow(ctx, test)
	c := comparison{suite: s, test: i, hidden: j.hidden}
	if j.endless {
		c.fail(nil, "the message became more than %d messages, or %s; look for a loop of branches", maxStages, units.FormatSize(maxCarried))
	} else {
		c.journey(test.Expect, j)
		if c.failures == nil {
			c.unused(test.Replies, j)
		}
	}
	result := Result{Name: visible(test.Name), Took: time.Since(start), Failures: c.failures, Opaque: j.opaque}
	if c.failures != nil {
		slices.SortStableFunc(result.Failures, func(a, b Failure) int { return cmp.Compare(a.Line, b.Line) })
		result.Steps = j.steps
	}
	return result
}

// fail notes a failure of the expectation that keys and positions lead to.
func (c *comparison) fail(at []string, format string, args ...any) {
	line := c.text.Line(append(testPath(c.test, "expect"), at...)...)
	c.failures = append(c.failures, Failure{line, c.secrets.String(fmt.Sprintf(format, args...))})
}

func (c *comparison) journey(want Expect, j *journey) {
	if want.Outcome != "" && want.Outcome != string(j.end.State) {
		c.fail([]string{"outcome"}, "the outcome is %s, but %s was expected", visible(withReason(string(j.end.State), c.actual(j.end.Reason))), want.Outcome)
	}
	if !strings.Contains(j.end.Reason, want.Reason) && !strings.Contains(c.secrets.String(j.end.Reason), want.Reason) {
		c.fail([]string{"reason"}, "the reason is %q, which does not contain %q", c.actual(j.end.Reason), want.Reason)
	}
	if want.Route != nil && !slices.EqualFunc(want.Route, j.route, func(a, b string) bool { return c.long(a) == b }) {
		c.fail([]string{"route"}, "the route is [%s], but [%s] was expected", strings.Join(j.route, ", "), strings.Join(want.Route, ", "))
	}
	c.entries([]string{"fields"}, "the field", want.Fields, j.fields)
	for _, device := range slices.Sorted(maps.Keys(want.Sent)) {
		c.calls(device, want.Sent[device], j.sent[c.short(device)])
	}
	if want.Message != nil {
		c.message(*want.Message, j)
	}
}

// unused fails a test that lists a reply which no call asked for, since it has not tried what it describes.
func (c *comparison) unused(replies map[string]Replies, j *journey) {
	for _, device := range slices.Sorted(maps.Keys(replies)) {
		list, calls := replies[device], len(j.sent[c.short(device)])
		if calls >= len(list) || calls == 0 && !slices.ContainsFunc(list, Reply.given) {
			continue
		}
		// A saved test takes a failure for a refusal, though the device may have met it before any call.
		if refusal := list[calls].Refusal; refusal != "" && refusal == j.end.Reason && calls == len(list)-1 {
			continue
		}
		text := fmt.Sprintf("reply %d to %s was never used, since its number of calls is %d", calls+1, device, calls)
		if j.end.State == repository.Queued {
			text += "; an outage, such as a 503, ends the test of a message"
		}
		c.failures = append(c.failures, Failure{c.text.Line(testPath(c.test, "replies", device, strconv.Itoa(calls))...), text})
	}
}

func (c *comparison) calls(device string, want []Sent, got []rehearsal.Sent) {
	// A test may list the extra tries or leave them out.
	if fewer := slices.DeleteFunc(slices.Clone(got), func(s rehearsal.Sent) bool { return s.ExtraTry }); len(want) == len(fewer) {
		got = fewer
	}
	if len(want) != len(got) {
		var listed strings.Builder
		for _, call := range got[:min(len(got), maxListed)] {
			listed.WriteString("\n" + c.actual(visible(call.Target+"  "+string(call.Body))))
		}
		c.fail([]string{"sent", device}, "the number of calls by %s is %d, but %d was expected%s", device, len(got), len(want), &listed)
	}
	for n := range min(len(want), len(got)) {
		at := func(key string) []string { return []string{"sent", device, strconv.Itoa(n), key} }
		call := fmt.Sprintf("call %d by %s", n+1, device)
		// A statement that is written as a block ends in a line break, which says nothing.
		if target := strings.TrimSpace(c.secrets.String(want[n].Target)); target != "" && target != strings.TrimSpace(got[n].Target) {
			c.fail(at("target"), "%s has another target\n%s", call, c.actual(textDiff(target+"\n", strings.TrimSpace(got[n].Target)+"\n")))
		}
		headers := maps.Clone(got[n].Headers)
		for name := range want[n].Headers {
			for sentName, value := range got[n].Headers {
				if _, exact := got[n].Headers[name]; !exact && strings.EqualFold(name, sentName) {
					headers[name] = value
				}
			}
		}
		c.entries(at("headers"), "in "+call+", the header", want[n].Headers, headers)
		c.body(at, call, want[n].Content, got[n].Body)
	}
}

func (c *comparison) message(want Message, j *journey) {
	at := func(key string) []string { return []string{"message", key} }
	c.body(at, "the message", want.Content, c.secrets.Bytes(j.end.Message.Body()))
	if want.Key != "" && c.secrets.String(want.Key) != c.secrets.String(j.end.Key) {
		c.fail(at("key"), "the key is %q, but %q was expected", c.actual(j.end.Key), want.Key)
	}
	meta := MetaOf(j.end.Message.Meta)
	for _, name := range slices.Sorted(maps.Keys(want.Meta)) {
		if got, ok := meta[name]; !ok {
			c.fail(append(at("meta"), name), "the metadata has no %q, but %s was expected", name, visible(string(want.Meta[name])))
		} else if diff := jsonDiff(c.secrets.Bytes([]byte(want.Meta[name])), c.secrets.Bytes([]byte(got))); diff != "" {
			c.fail(append(at("meta"), name), "the metadata has another %q\n%s", name, c.actual(diff))
		}
	}
}

// entries compares the names that want has, and no others.
func (c *comparison) entries(at []string, what string, want, got map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(want)) {
		expected := c.secrets.String(want[name])
		if value, ok := got[name]; !ok {
			c.fail(append(slices.Clip(at), name), "%s %q is not set, but %q was expected", what, name, expected)
		} else if c.secrets.String(value) != expected {
			c.fail(append(slices.Clip(at), name), "%s %q is %q, but %q was expected", what, name, c.actual(value), expected)
		}
	}
}

// body masks the secrets in want, as they are in got.
func (c *comparison) body(at func(key string) []string, whose string, want Content, got []byte) {
	ways := want.ways()
	if ways == nil {
		return
	}
	expected := c.secrets.Bytes(want.bytes())
	var diff string
	if want.JSON != "" {
		diff = jsonDiff(expected, got)
	} else {
		diff = textDiff(string(expected), string(got))
	}
	if diff != "" {
		c.fail(at(ways[0]), "%s has another body\n%s", whose, c.actual(diff))
	}
}
