package cases

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/redact"
)

// A Runner runs test files. It is not safe for concurrent use.
type Runner struct {
	// Loader reads the channels. Its Env is not used.
	Loader  config.Loader
	Options rehearsal.Options
	// Folders are searched for a branch's target that is not in its own channel's folder.
	Folders []string
	// Only, if set, picks tests by their names.
	Only *regexp.Regexp

	// indexes has the channel files of each folder searched so far, by name.
	indexes map[string]map[string]string
}

// A Report is the result of a test file. If it has findings, no test ran.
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

// A suite is a test file with its channels.
type suite struct {
	File
	text *config.TestFile
	dir  string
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

// Run runs the tests of one file.
func (r *Runner) Run(ctx context.Context, file string) Report {
	s := &suite{
		dir: filepath.Dir(file), channels: map[string]*rehearsal.Channel{},
		maxBody: cmp.Or(r.Options.MaxBody, stage.DefaultMaxBody),
	}
	defer func() {
		for _, channel := range s.channels {
			channel.Close()
		}
	}()
	report := Report{File: file, Findings: r.prepare(s, file)}
	if report.Findings != nil {
		return report
	}
	for i, test := range s.Tests {
		if r.Only == nil || r.Only.MatchString(test.Name) {
			report.Results = append(report.Results, s.run(ctx, i))
		}
	}
	return report
}

func (r *Runner) prepare(s *suite, file string) config.Findings {
	s.text = r.Loader.ReadTestFile(file, &s.File)
	if findings := s.text.Findings(); findings != nil {
		return findings
	}
	channelFile := config.ChannelOf(file)
	if s.Channel != "" {
		channelFile = resolvePath(s.dir, s.Channel)
	} else if channelFile == "" {
		s.text.Report(nil, "no channel file has this file's base name; name the one to test with the key channel")
		return s.text.Findings()
	}
	loader := r.Loader
	loader.WithoutSecrets = true
	loader.Env = func(name string) (string, bool) {
		value, ok := s.Env[name]
		return value, ok
	}
	channels, findings := loader.LoadReachable(channelFile, func(name string) string { return r.find(name, filepath.Dir(channelFile)) })
	if findings != nil {
		s.text.Report(nil, "the tests did not run, since a channel has findings; it sees no variables but those under env in this file")
		return append(findings, s.text.Findings()...)
	}
	s.open(channels, r.Options)
	for i := range s.Tests {
		s.check(i)
	}
	return s.text.Findings()
}

// find returns the file of the named channel, or "".
func (r *Runner) find(channel, firstFolder string) string {
	if r.indexes == nil {
		r.indexes = map[string]map[string]string{}
	}
	loader := r.Loader
	loader.Env = func(string) (string, bool) { return "", false }
	for _, folder := range append([]string{firstFolder}, r.Folders...) {
		if r.indexes[folder] == nil {
			r.indexes[folder] = loader.Index(folder)
		}
		if file := r.indexes[folder][channel]; file != "" {
			return file
		}
	}
	return ""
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
