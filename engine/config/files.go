package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// Load checks files and folders, and returns the channels that have no finding
// along with the findings of the rest. In a folder it takes *.yaml and *.yml at
// any depth, in order of name, and follows links. It skips *.test.yaml, and
// whatever in a folder has a name that begins with a dot. The targets of
// branches must be among the channels of the same call.
func (l Loader) Load(paths ...string) ([]*Channel, Findings) {
	c := l.newCollector()
	c.paths(paths)
	return c.finish()
}

// Stamp is a digest of the names and bytes of the files that [Loader.Load] would read. It checks none.
func (l Loader) Stamp(paths ...string) string {
	c := l.newCollector()
	c.stamp = sha256.New()
	c.paths(paths)
	return fmt.Sprintf("%x %v", c.stamp.Sum(nil), c.findings)
}

func (c *collector) paths(paths []string) {
	for _, name := range paths {
		info, err := os.Stat(name)
		switch {
		case err != nil:
			c.unreadable(name, err)
		case info.IsDir():
			c.root(tree{os.DirFS(name), name}, info)
		case !isTestFile(name):
			c.add(name, func() (fs.File, error) { return os.Open(name) })
		}
	}
	if len(c.files) == 0 && len(c.findings) == 0 {
		c.nothingIn(append(slices.Clip(paths), ".")[0])
	}
}

// LoadFS is [Loader.Load] for the whole of fsys.
func (l Loader) LoadFS(fsys fs.FS) ([]*Channel, Findings) {
	c := l.newCollector()
	if info, err := fs.Stat(fsys, "."); err != nil {
		c.unreadable(".", err)
	} else {
		c.root(tree{fsys, "."}, info)
	}
	return c.finish()
}

// A tree is a folder, and the name by which the user knows it.
type tree struct {
	fs.FS
	name string
}

func (t tree) shown(name string) string { return filepath.Join(t.name, filepath.FromSlash(name)) }

// A collector gathers the channels of one load.
type collector struct {
	loader Loader
	files  []decoded
	// findings are those about files and folders that gave nothing to decode.
	findings Findings
	// read holds the absolute paths taken so far, since arguments may overlap.
	read map[string]bool
	// fileOf maps a channel's name to the first file that used it.
	fileOf map[string]string
	// incomplete is set if something could not be read, and so may hold any channel.
	incomplete bool
	// stamp, if set, takes the files in place of a decoder.
	stamp hash.Hash
	// forTests has the names of test files gathered in testFiles, in place of channels.
	forTests  bool
	testFiles []string
}

// decoded is a file that has been checked on its own. Its channel may be nil.
type decoded struct {
	*decoder
	channel *Channel
}

func (l Loader) newCollector() *collector {
	return &collector{loader: l, read: map[string]bool{}, fileOf: map[string]string{}}
}

func (c *collector) root(t tree, info fs.FileInfo) {
	if !c.folder(t, ".", []fs.FileInfo{info}) {
		c.nothingIn(t.name)
	}
}

// folder reports whether it met a channel file or a fault. above holds dir and
// the folders that enclose it, so that a link to one of them is not followed.
func (c *collector) folder(t tree, dir string, above []fs.FileInfo) (met bool) {
	entries, err := fs.ReadDir(t.FS, dir)
	if err != nil {
		c.unreadable(t.shown(dir), err)
		return true
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name := strings.TrimPrefix(dir+"/"+entry.Name(), "./")
		info, err := fs.Stat(t.FS, name)
		if err == nil && info.IsDir() {
			if !slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }) {
				met = c.folder(t, name, append(above, info)) || met
			}
			continue
		}
		if !isYAML(name) || isTestFile(name) != c.forTests {
			continue
		}
		met = true
		switch {
		case err != nil:
			c.unreadable(t.shown(name), err)
		case !info.Mode().IsRegular():
			c.unreadable(t.shown(name), errors.New("it is not a regular file"))
		default:
			c.add(t.shown(name), func() (fs.File, error) { return t.Open(name) })
		}
	}
	return met
}

func (c *collector) add(file string, open func() (fs.File, error)) {
	if absolute, err := filepath.Abs(file); err == nil {
		if c.read[absolute] {
			return
		}
		c.read[absolute] = true
	}
	if c.forTests {
		c.testFiles = append(c.testFiles, file)
		return
	}
	data, err := readPast(open, c.loader.maxFileSize())
	if err != nil {
		c.unreadable(file, err)
		return
	}
	if c.stamp != nil {
		fmt.Fprintf(c.stamp, "%q %d %s", file, len(data), data)
		return
	}
	d := c.loader.newDecoder(file)
	channel, nameNode := d.channel(data)
	if nameNode != nil {
		if first, taken := c.fileOf[channel.Name]; taken {
			d.report(nameNode, path{"name"}, "%q is already the name of the channel in %s", channel.Name, first)
		} else {
			c.fileOf[channel.Name] = file
		}
	}
	c.files = append(c.files, decoded{d, channel})
}

// finish checks the files against each other, and parts the good from the rest.
func (c *collector) finish() (channels []*Channel, findings Findings) {
	known := newDirectory(c.files, c.incomplete)
	checkPeers(c.files)
	checkChannelRenames(c.files, c.fileOf)
	findings = c.findings
	for _, file := range c.files {
		file.checkTargets(known)
		if own := file.finish(); own != nil {
			findings = append(findings, own...)
		} else {
			channels = append(channels, file.channel)
		}
	}
	return channels, findings.sorted()
}

func (c *collector) unreadable(name string, err error) {
	c.incomplete = true
	c.findings = append(c.findings, fileFinding(name, "cannot be read: %v", withoutPath(err)))
}

func (c *collector) nothingIn(name string) {
	if c.forTests {
		c.findings = append(c.findings, fileFinding(name, "no tests found; those of orders.yaml stand beside it, in orders.test.yaml"))
		return
	}
	c.findings = append(c.findings, fileFinding(name, "no channel found; a channel is a *.yaml or *.yml file that is not named *.test.yaml"))
}

// readPast reads up to one byte past limit, which shows that a file is too
// large without holding all of it.
func readPast(open func() (fs.File, error), limit devices.Size) ([]byte, error) {
	f, err := open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, max(int64(limit), int64(limit)+1)))
}

func withoutPath(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	return err
}

func isYAML(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".yaml" || extension == ".yml"
}

func isTestFile(name string) bool {
	return isYAML(name) && strings.EqualFold(filepath.Ext(strings.TrimSuffix(name, filepath.Ext(name))), ".test")
}
