package engine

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
	"github.com/sluice-engine/sluice/engine/cases"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

// maxTestFile is the largest file that `sluice test` reads unless it is told otherwise.
const maxTestFile = devices.MB

// A TestCase is a stored message as a file for `sluice test`, to be put beside its channel's file.
type TestCase struct {
	repository.Summary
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
// stand-ins, and the recorded outcome as what is expected.
func (e *Engine) TestCase(ctx context.Context, id string) (*TestCase, error) {
	body, err := e.Body(ctx, id, false, int(maxTestFile))
	if err != nil {
		return nil, err
	}
	m, err := e.Message(ctx, id)
	if err != nil {
		return nil, err
	}
	running := e.loaded()
	q := running.queues[m.QueueID]
	if q == nil {
		return nil, refuse(ErrNotFound, "the queue of message %d is in none of this node's channel files, so there is no channel to test", m.ID)
	}
	legs, whole, err := e.legs(ctx, m)
	if err != nil {
		return nil, unavailable(err)
	}

	c := &TestCase{Summary: m.Summary, FileName: fmt.Sprintf("%s-%d.test.yaml", m.Channel, m.ID)}
	test := cases.Test{
		Input:   cases.Message{Key: m.Key, Meta: cases.MetaOf(m.Meta)},
		Replies: map[string]cases.Replies{},
	}
	if !m.Ahead || q.queue.Stage.Ahead == 0 {
		test.Queue = m.Queue
	}
	if m.Restricted {
		c.note("The message is restricted, so this file may hold a secret. Take that out before you share or commit it.")
	}
	for _, leg := range legs {
		if slices.ContainsFunc(leg.History, isRestricted) {
			c.noteRestricted(ctx, leg)
		}
		if q := running.queues[leg.QueueID]; q != nil {
			c.addReplies(test.Replies, leg, q.channel)
			c.noteVariables(q.channel)
		}
	}
	test.Expect = c.expect(legs, whole)
	test.Name = fmt.Sprintf("message %d is %s", m.ID, test.Expect.Outcome)
	if devices.Size(m.Size) < maxTestFile {
		test.Input.Content = cases.ContentOf(body)
		if err := c.write(q.channel, test); !errors.Is(err, ErrTooLarge) {
			return c, err
		}
	}
	c.BodyFile = fmt.Sprintf("message-%d-%s", m.ID, Received)
	c.note("The body is too large for a test file of %s. Download it, and put it beside this file as %s.", units.FormatSize(maxTestFile), c.BodyFile)
	test.Input.Content = cases.Content{File: c.BodyFile}
	return c, c.write(q.channel, test)
}

// legs returns a message and those that took over from it, the nearest first, and whether that is all of them.
func (e *Engine) legs(ctx context.Context, m *Message) (legs []*Message, whole bool, err error) {
	legs = []*Message{m}
	for i := 0; i < len(legs); i++ {
		after, err := e.after(ctx, legs[i].ID)
		if err != nil {
			return nil, false, err
		}
		for _, next := range after {
			if next.CopyOf() != 0 {
				continue
			}
			leg, err := e.message(ctx, next.ID)
			if err != nil {
				return nil, false, err
			}
			if legs = append(legs, leg); len(legs) > maxLegs {
				return legs, false, nil
			}
		}
	}
	return legs, true, nil
}

func isRestricted(s record.Step) bool { return s.Restricted }

// noteRestricted says what a message's restricted steps mean for the test.
func (c *TestCase) noteRestricted(ctx context.Context, leg *Message) {
	if seesRestricted(ctx) {
		c.note("The replies and the reason of message %d are restricted, and may hold a secret.", leg.ID)
	} else {
		c.note("The replies and the reason of message %d are restricted. The test has only the status of each reply.", leg.ID)
	}
}

// noteVariables names the variables without a default. Their values are shown nowhere, and so not here.
func (c *TestCase) noteVariables(channel *channel) {
	var names []string
	for _, found := range regexp.MustCompile(`\$+\{(\w+)\}`).FindAllStringSubmatch(channel.Written, -1) {
		if !strings.HasPrefix(found[0], "$$") && !slices.Contains(names, found[1]) {
			names = append(names, found[1])
		}
	}
	if names != nil {
		c.note("Tests do not read the environment, and the channel %s uses %s. Give each a value under env, as in env: {%s: …}.", channel.Name, strings.Join(names, ", "), names[0])
	}
}

func (c *TestCase) write(channel *channel, test cases.Test) error {
	text, err := cases.Marshal(cases.File{Channel: filepath.Base(channel.File), Tests: []cases.Test{test}})
	if err != nil {
		return refuse(ErrInvalid, "message %d cannot be written as a test: %v", c.ID, err)
	}
	if bytes.Contains(text, []byte(redact.Mask)) {
		c.note("%s stands for a secret.", redact.Mask)
	}
	c.Text = nil
	for _, note := range c.Notes {
		c.Text = fmt.Appendf(c.Text, "# %s\n", note)
	}
	if c.Text = append(c.Text, text...); devices.Size(len(c.Text)) > maxTestFile {
		return refuse(ErrTooLarge, "the metadata and replies of message %d do not fit in a test file of %s", c.ID, units.FormatSize(maxTestFile))
	}
	return nil
}
