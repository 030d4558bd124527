package cases

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/engine/stage"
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

// A loadedFile is a test file with its channels. No instance's values are filled in yet.
type loadedFile struct {
	File
	name   string
	text   *config.TestFile
	loader config.Loader
	// tested are the channels under test. byName also has those that they send messages to.
	tested []*config.Channel
	byName map[string]*config.Channel
}

// Run runs the tests of one file. If the channel's file has instances, it runs them for each.
func (r *Runner) Run(ctx context.Context, file string) Report {
	loaded, findings := r.load(file)
	if findings != nil {
		return Report{File: file, Findings: findings}
	}
	var results []Result
	var texts []*config.TestFile
	for _, channel := range loaded.tested {
		s := loaded.suiteFor(channel, r.Options)
		texts = append(texts, s.text)
		if s.text.Findings() == nil {
			results = append(results, s.runAll(ctx, r.Only)...)
		}
		s.close()
	}
	if findings := config.MergeFindings(texts); findings != nil {
		return Report{File: file, Findings: findings}
	}
	return Report{File: file, Results: results}
}

func (r *Runner) load(file string) (*loadedFile, config.Findings) {
	f := &loadedFile{name: file, loader: r.Loader, byName: map[string]*config.Channel{}}
	f.text = r.Loader.ReadTestFile(file, &f.File)
	// A value such as status: ${instance.code} can be checked only once it is filled in.
	early := f.text.Findings()
	if early != nil && (!f.text.UsesInstance() || f.Tests == nil) {
		return nil, early
	}
	f.text.ClearFindings()
	channelFile := config.ChannelOf(file)
	if f.Channel != "" {
		channelFile = resolvePath(filepath.Dir(file), f.Channel)
	} else if channelFile == "" {
		f.text.Report(nil, "no channel file has this file's base name; name the one to test with the key channel")
		return nil, f.text.Findings()
	}
	f.loader.WithoutSecrets = true
	f.loader.Env = func(name string) (string, bool) {
		value, ok := f.Env[name]
		return value, ok
	}
	find := func(name string) string { return r.find(name, filepath.Dir(channelFile)) }
	channels, findings := f.loader.LoadReachable(channelFile, f.tests, find)
	if findings != nil {
		f.text.Report(nil, "the tests did not run, since a channel has findings; it sees no variables but those under env in this file")
		return nil, append(findings, f.text.Findings()...)
	}
	for _, channel := range channels {
		f.byName[channel.Name] = channel
		if channel.File == channelFile && f.tests(channel) {
			f.tested = append(f.tested, channel)
		}
	}
	if early != nil && !slices.ContainsFunc(f.tested, (*config.Channel).IsInstance) {
		return nil, early
	}
	f.checkInstances(channelFile)
	return f, f.text.Findings()
}

// tests reports whether any test runs for a channel of the file under test.
func (f *loadedFile) tests(channel *config.Channel) bool {
	return !channel.IsInstance() || slices.ContainsFunc(f.Tests, func(t Test) bool { return t.appliesTo(channel) })
}

func (t Test) appliesTo(channel *config.Channel) bool {
	return len(t.Instance) == 0 || slices.ContainsFunc(t.Instance, channel.IsNamed)
}

// checkInstances reports each name under the key instance that no instance has.
func (f *loadedFile) checkInstances(channelFile string) {
	for i, test := range f.Tests {
		for _, name := range test.Instance {
			isNamed := func(c *config.Channel) bool { return c.IsNamed(name) }
			switch {
			case slices.ContainsFunc(f.tested, isNamed):
			case len(f.tested) == 1 && !f.tested[0].IsInstance():
				f.text.Report(testPath(i, "instance"), "the channel's file has no instances; leave this key out")
			default:
				names := slices.Sorted(maps.Keys(f.loader.Index(channelFile)))
				f.text.ReportUnknown(testPath(i, "instance"), "instance of the channel's file", name, names)
			}
		}
	}
}

// suiteFor returns the tests of one channel. Unless its text has findings, it is ready to run. The caller must close it.
func (f *loadedFile) suiteFor(channel *config.Channel, options rehearsal.Options) *suite {
	s := &suite{
		File: f.File, text: f.text, dir: filepath.Dir(f.name), channels: map[string]*rehearsal.Channel{},
		maxBody: cmp.Or(options.MaxBody, stage.DefaultMaxBody),
	}
	applies := func(i int) bool { return f.Tests[i].appliesTo(channel) }
	if channel.IsInstance() {
		s.File = File{}
		s.text = f.loader.ForInstance(f.text, channel, applies, &s.File)
		s.nameSuffix = " [" + channel.Name + "]"
	}
	if s.text.Findings() != nil {
		return s
	}
	s.open(f.reachableFrom(channel), options)
	for i := range s.Tests {
		if applies(i) {
			s.check(i)
			s.selected = append(s.selected, i)
		}
	}
	return s
}

// reachableFrom returns a channel, and then all that it sends messages to, directly or not.
func (f *loadedFile) reachableFrom(first *config.Channel) []*config.Channel {
	all := []*config.Channel{first}
	for i := 0; i < len(all); i++ {
		for _, name := range all[i].SendsTo {
			if target := f.byName[name]; !slices.Contains(all, target) {
				all = append(all, target)
			}
		}
	}
	return all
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
