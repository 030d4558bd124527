package cases

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/internal/redact"
)

// A Report is the result of a test file. If it has findings, it has no results.
type Report struct {
	File     string
	Findings config.Findings
	Results  []Result
}

// A Result is the result of one test, which passed if it has no failures.
type Result struct {
	Name     string
	Took     time.Duration
	Failures []Failure
	// Steps are the message's history, a line each. Only a test that failed has them.
	Steps []string
	// Opaque names the devices that could not be rehearsed, and were assumed to pass.
	Opaque []string
}

// A Failure is an expectation that was not met.
type Failure struct {
	Line int
	// Text may have several lines, of which the first says what differs.
	Text string
}

// A suite is the tests of one channel, with the channels that they reach.
type suite struct {
	File
	text *config.TestFile
	dir  string
	// selected has the indexes of the tests that apply to the channel.
	selected []int
	// nameSuffix names the instance in the name of each test.
	nameSuffix string
	// channelName is the name of the channel under test.
	channelName string
	// queues are named as channel/queue, and senders as [suite.shortName] returns them.
	queues, senders []string
	channels        map[string]*rehearsal.Channel
	secrets         *redact.Redactor
	// realSecrets says that at least one secret has a real value, and not a placeholder.
	realSecrets bool
	maxBody     devices.Size
}

// runAll runs the selected tests whose names match only, which may be nil.
func (s *suite) runAll(ctx context.Context, only *regexp.Regexp) (results []Result) {
	for _, i := range s.selected {
		s.Tests[i].Name += s.nameSuffix
		if only == nil || only.MatchString(s.Tests[i].Name) {
			results = append(results, s.run(ctx, i))
		}
	}
	return results
}

func (s *suite) close() {
	for _, channel := range s.channels {
		channel.Close()
	}
}

func (s *suite) open(channels []*config.Channel, options rehearsal.Options) {
	for _, channel := range channels {
		s.secrets = redact.Join(s.secrets, channel.Redactor)
		s.realSecrets = s.realSecrets || channel.HasRealSecrets()
	}
	s.channelName = channels[0].Name
	options.Redactor = s.secrets
	for _, channel := range channels {
		for _, d := range channel.Devices {
			if _, sends := d.Config.(devices.Rehearser); sends {
				s.senders = append(s.senders, s.shortName(channel.Name+"/"+d.Name))
			} else if d.Queue != nil {
				s.queues = append(s.queues, channel.Name+"/"+d.Name)
			}
		}
		opened, err := rehearsal.Open(channel, options)
		if err != nil {
			s.text.Report(nil, "%s: %v", channel.File, err)
			continue
		}
		s.channels[channel.Name] = opened
	}
}

// shortName leaves out the channel of a device or queue of the channel under test.
func (s *suite) shortName(name string) string { return strings.TrimPrefix(name, s.channelName+"/") }

// fullName returns a name as channel/name.
func (s *suite) fullName(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	return s.channelName + "/" + name
}

func testPath(i int, steps ...string) []string {
	return append([]string{"tests", strconv.Itoa(i)}, steps...)
}

// check reports the names in a test that the channels lack, and reads the test's bodies.
func (s *suite) check(i int) {
	test := &s.Tests[i]
	if test.Queue != "" {
		s.checkQueue(test.Queue, testPath(i, "queue"))
	}
	for n, queue := range test.Expect.Route {
		s.checkQueue(queue, testPath(i, "expect", "route", strconv.Itoa(n)))
	}
	s.resolve(&test.Input.Content, testPath(i, "input"))
	if test.Expect.Message != nil {
		s.resolve(&test.Expect.Message.Content, testPath(i, "expect", "message"))
	}
	s.checkSenders(slices.Sorted(maps.Keys(test.Replies)), testPath(i, "replies"))
	for device, replies := range test.Replies {
		for n := range replies {
			s.resolve(&replies[n].Content, testPath(i, "replies", device, strconv.Itoa(n)))
		}
	}
	s.checkSenders(slices.Sorted(maps.Keys(test.Expect.Sent)), testPath(i, "expect", "sent"))
	for device, calls := range test.Expect.Sent {
		channel, name, _ := strings.Cut(s.fullName(device), "/")
		if s.channels[channel] != nil && s.channels[channel].IsLocalExpander(name) {
			s.text.Report(testPath(i, "expect", "sent", device),
				"%s calls nothing; expect its parts under route, or under sent for a later destination", device)
		}
		for n := range calls {
			s.resolve(&calls[n].Content, testPath(i, "expect", "sent", device, strconv.Itoa(n)))
		}
	}
}

func (s *suite) checkQueue(name string, at []string) {
	if !slices.Contains(s.queues, s.fullName(name)) {
		s.text.ReportUnknown(at, "queue that the channel leads to", s.fullName(name), s.queues)
	}
}

func (s *suite) checkSenders(names, at []string) {
	seen := map[string]bool{}
	for _, name := range names {
		here := append(slices.Clip(at), name)
		device := s.shortName(name)
		if !slices.Contains(s.senders, device) {
			s.text.ReportUnknown(here, "device whose calls a test can see", device, s.senders)
		} else if seen[device] {
			s.text.Report(here, "%s and %s are the same device; keep one", device, s.fullName(device))
		}
		seen[device] = true
	}
}

func (s *suite) resolve(c *Content, at []string) {
	if err := c.resolve(s.dir, s.maxBody); err != nil {
		s.text.Report(append(at, c.bodyKeys()[0]), "%v", err)
	}
}
