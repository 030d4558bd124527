package inspect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/cases"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/internal/units"
)

// maxTestFile is the largest file that `sluice test` reads unless it is told otherwise.
const maxTestFile = devices.MB

// A TestCase is a stored message as a file for `sluice test`, to be put beside its channel's file.
type TestCase struct {
	record.Summary
	FileName string
	Text     []byte
	// Notes say what the reader has to add or check. They also head Text, as comments.
	Notes []string
	// BodyFile, if set, is the file in which the test looks for a body that is too large for it.
	BodyFile string
}

func (c *TestCase) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(c.Notes, note) {
		c.Notes = append(c.Notes, note)
	}
}

// TestCase writes a test with a message as its input, the recorded replies as
// the partners' replies, and the recorded outcome and requests as what is expected.
func (in *Inspector) TestCase(ctx context.Context, id string) (*TestCase, error) {
	body, err := in.Body(ctx, id, false, int(maxTestFile))
	if err != nil {
		return nil, err
	}
	m, err := in.Message(ctx, id)
	if err != nil {
		return nil, err
	}
	running := in.snapshot()
	q := running.Queues[m.QueueID]
	if q == nil {
		return nil, errs.New(errs.ErrNotFound,
			"the queue of message %d is in none of this node's channel files, so there is no channel to test", m.ID)
	}
	hops, complete, err := in.hops(ctx, m)
	if err != nil {
		return nil, errs.Database(err)
	}

	c := &TestCase{Summary: m.Summary, FileName: fmt.Sprintf("%s-%d.test.yaml", m.Channel, m.ID)}
	input := devices.NewMessage(body)
	input.Meta = m.Meta
	q.Stage.CorrectCharset(input)
	test := cases.Test{
		Input:   cases.Message{Key: m.Key, Meta: cases.MetaOf(input.Meta)},
		Replies: map[string]cases.Replies{},
	}
	if q.Channel.IsInstance() {
		test.Instance = []string{q.Channel.Name}
	}
	if !m.RunsPreQueue || q.Stage.PreQueueCount == 0 {
		test.Queue = m.Queue
	}
	if m.Restricted {
		c.note("The message is restricted, so this file may hold a secret. Take that out before you share or commit it.")
	}
	for _, hop := range hops {
		if slices.ContainsFunc(hop.History, isRestricted) {
			c.noteRestricted(in.policy, hop)
		}
		if q := running.Queues[hop.QueueID]; q != nil {
			c.addReplies(test.Replies, hop, q.Channel)
			c.noteVariables(q.Channel)
		}
	}
	test.Expect = c.expect(hops, complete)
	test.Expect.Sent, err = in.expectSent(ctx, c, hops, complete)
	if err != nil {
		return nil, err
	}
	test.Name = fmt.Sprintf("message %d is %s", m.ID, test.Expect.Outcome)
	if devices.Size(m.Size) < maxTestFile {
		test.Input.Content = cases.ContentOf(body)
		err := c.write(q.Channel, test)
		if !errors.Is(err, errs.ErrTooLarge) {
			return c, err
		}
	}
	c.BodyFile = fmt.Sprintf("message-%d-%s", m.ID, Received)
	c.note("The body is too large for a test file of %s. Download it, and put it beside this file as %s.",
		units.FormatSize(maxTestFile), c.BodyFile)
	test.Input.Content = cases.Content{File: c.BodyFile}
	return c, c.write(q.Channel, test)
}

// hops returns a message and its descendants, the nearest first, and whether the list is complete.
func (in *Inspector) hops(ctx context.Context, m *Message) (hops []*Message, complete bool, err error) {
	hops = []*Message{m}
	for i := 0; i < len(hops); i++ {
		after, err := in.successors(ctx, hops[i].ID)
		if err != nil {
			return nil, false, err
		}
		for _, next := range after {
			if next.CopyOf() != 0 {
				continue
			}
			hop, err := in.message(ctx, next.ID)
			if err != nil {
				return nil, false, err
			}
			hops = append(hops, hop)
			if len(hops) > maxTraceMessages {
				return hops, false, nil
			}
		}
	}
	return hops, true, nil
}

func isRestricted(s record.Step) bool { return s.Restricted }

// noteRestricted says what a message's restricted steps mean for the test.
func (c *TestCase) noteRestricted(p policy, hop *Message) {
	if p.seesRestricted() {
		c.note("The replies and the reason of message %d are restricted, and may hold a secret.", hop.ID)
	} else {
		c.note("The replies and the reason of message %d are restricted. The test has only the status of each reply.", hop.ID)
	}
}

// noteVariables names the variables without a default. Their values may be secrets, so they are left out.
func (c *TestCase) noteVariables(channel *engine.Channel) {
	var names []string
	for _, found := range regexp.MustCompile(`\$+\{(\w+)\}`).FindAllStringSubmatch(channel.MaskedText, -1) {
		if !strings.HasPrefix(found[0], "$$") && !slices.Contains(names, found[1]) {
			names = append(names, found[1])
		}
	}
	if names != nil {
		c.note("Tests do not read the environment, and the channel %s uses %s. Give each a value under env, as in env: {%s: …}.",
			channel.Name, strings.Join(names, ", "), names[0])
	}
}

func (c *TestCase) write(channel *engine.Channel, test cases.Test) error {
	text, err := cases.Marshal(cases.File{Channel: filepath.Base(channel.File), Tests: []cases.Test{test}})
	if err != nil {
		return errs.New(errs.ErrInvalid, "message %d cannot be written as a test: %v", c.ID, err)
	}
	if bytes.Contains(text, []byte(redact.Mask)) {
		c.note("%s stands for a secret.", redact.Mask)
	}
	c.Text = nil
	for _, note := range c.Notes {
		c.Text = fmt.Appendf(c.Text, "# %s\n", note)
	}
	c.Text = append(c.Text, text...)
	if devices.Size(len(c.Text)) > maxTestFile {
		return errs.New(errs.ErrTooLarge, "the metadata and replies of message %d do not fit in a test file of %s",
			c.ID, units.FormatSize(maxTestFile))
	}
	return nil
}
