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

// Load reads files and folders, and returns the valid channels and the findings
// of the others. In a folder it reads *.yaml and *.yml at any depth, sorted by
// name, and follows symbolic links. It skips *.test.yaml, and every entry of a
// folder whose name begins with a dot. The targets of branches must be among the
// channels of the same call.
func (l Loader) Load(paths ...string) ([]*Channel, Findings) {
	c := l.newCollector()
	c.addPaths(paths)
	return c.finish()
}

// Digest returns a digest of the names and bytes of the files that [Loader.Load] would read,
// used to detect changes. It does not validate the files.
func (l Loader) Digest(paths ...string) string {
	c := l.newCollector()
	c.digest = sha256.New()
	c.addPaths(paths)
	return fmt.Sprintf("%x %v", c.digest.Sum(nil), c.findings)
}

func (c *collector) addPaths(paths []string) {
	for _, name := range paths {
		info, err := os.Stat(name)
		switch {
		case err != nil:
			c.reportUnreadable(name, err)
		case info.IsDir():
			c.addRoot(tree{os.DirFS(name), name}, info)
		case !isTestFile(name):
			c.addFile(name, func() (fs.File, error) { return os.Open(name) })
		}
	}
	if len(c.files) == 0 && len(c.findings) == 0 {
		first := "."
		if len(paths) > 0 {
			first = paths[0]
		}
		c.reportEmpty(first)
	}
}

// LoadFS is [Loader.Load] for the whole of fsys.
func (l Loader) LoadFS(fsys fs.FS) ([]*Channel, Findings) {
	c := l.newCollector()
	if info, err := fs.Stat(fsys, "."); err != nil {
		c.reportUnreadable(".", err)
	} else {
		c.addRoot(tree{fsys, "."}, info)
	}
	return c.finish()
}

// A tree is a folder, with the path that findings show for it.
type tree struct {
	fs.FS
	name string
}

func (t tree) displayPath(name string) string { return filepath.Join(t.name, filepath.FromSlash(name)) }

// A collector finds and decodes the files of one load.
type collector struct {
	loader Loader
	files  []*channelFile
	// findings are about files and folders that could not be read, or that are empty.
	findings Findings
	// read has the absolute paths of the files seen so far, because arguments may overlap.
	read map[string]bool
	// fileOf maps a channel's name to the first file that used it.
	fileOf map[string]string
	// incomplete is set if a file or folder could not be read, so a missing channel may be in it.
	incomplete bool
	// digest, if set, receives the content of each file, and nothing is decoded.
	digest hash.Hash
	// forTests makes the collector list test files in testFiles, and ignore channel files.
	forTests  bool
	testFiles []string
}

func (l Loader) newCollector() *collector {
	return &collector{loader: l, read: map[string]bool{}, fileOf: map[string]string{}}
}

func (c *collector) addRoot(t tree, info fs.FileInfo) {
	if !c.addFolder(t, ".", []fs.FileInfo{info}) {
		c.reportEmpty(t.name)
	}
}

// addFolder reads dir and its subfolders, and reports whether it found a matching file or an error.
// ancestors has dir and the folders that contain it, so that a link to one of them is not followed.
func (c *collector) addFolder(t tree, dir string, ancestors []fs.FileInfo) (found bool) {
	entries, err := fs.ReadDir(t.FS, dir)
	if err != nil {
		c.reportUnreadable(t.displayPath(dir), err)
		return true
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name := strings.TrimPrefix(dir+"/"+entry.Name(), "./")
		info, err := fs.Stat(t.FS, name)
		if err == nil && info.IsDir() {
			isLoop := slices.ContainsFunc(ancestors, func(a fs.FileInfo) bool { return os.SameFile(a, info) })
			if isLoop {
				continue
			}
			foundBelow := c.addFolder(t, name, append(ancestors, info))
			found = found || foundBelow
			continue
		}
		if !isYAML(name) || isTestFile(name) != c.forTests {
			continue
		}
		found = true
		switch {
		case err != nil:
			c.reportUnreadable(t.displayPath(name), err)
		case !info.Mode().IsRegular():
			c.reportUnreadable(t.displayPath(name), errors.New("it is not a regular file"))
		default:
			c.addFile(t.displayPath(name), func() (fs.File, error) { return t.Open(name) })
		}
	}
	return found
}

func (c *collector) addFile(file string, open func() (fs.File, error)) {
	absolute, err := filepath.Abs(file)
	if err == nil {
		if c.read[absolute] {
			return
		}
		c.read[absolute] = true
	}
	if c.forTests {
		c.testFiles = append(c.testFiles, file)
		return
	}
	data, err := readLimited(open, c.loader.maxFileSize())
	if err != nil {
		c.reportUnreadable(file, err)
		return
	}
	if c.digest != nil {
		fmt.Fprintf(c.digest, "%q %d %s", file, len(data), data)
		return
	}
	f := c.loader.decodeChannel(file, data)
	if f.nameNode != nil {
		name := f.channel.Name
		if first, taken := c.fileOf[name]; taken {
			f.findings.report(f.nameNode, path{"name"}, "%q is already the name of the channel in %s", name, first)
		} else {
			c.fileOf[name] = file
		}
	}
	c.files = append(c.files, f)
}

// finish checks the files against each other. It returns the valid channels, and the findings of the others.
func (c *collector) finish() (channels []*Channel, findings Findings) {
	known := newQueueIndex(c.files, c.incomplete)
	checkPeers(c.files)
	checkChannelRenames(c.files, c.fileOf)
	findings = c.findings
	for _, file := range c.files {
		file.checkTargets(known)
		own := file.decoder.finish()
		if own == nil {
			channels = append(channels, file.channel)
		}
		findings = append(findings, own...)
	}
	return channels, findings.sorted()
}

func (c *collector) reportUnreadable(name string, err error) {
	c.incomplete = true
	c.findings = append(c.findings, fileFinding(name, "cannot be read: %v", withoutPath(err)))
}

func (c *collector) reportEmpty(name string) {
	if c.forTests {
		c.findings = append(c.findings, fileFinding(name, "no tests found; the tests of orders.yaml belong next to it, in orders.test.yaml"))
		return
	}
	c.findings = append(c.findings, fileFinding(name, "no channel found; a channel is a *.yaml or *.yml file that is not named *.test.yaml"))
}

// readLimited reads at most limit+1 bytes. The extra byte lets the caller detect a
// file that is too large without reading all of it.
func readLimited(open func() (fs.File, error), limit devices.Size) ([]byte, error) {
	f, err := open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// The max guards against overflow when limit is the largest int64.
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
	return isYAML(name) && strings.EqualFold(filepath.Ext(stem(name)), ".test")
}
