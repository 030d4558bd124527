package file

import (
	"cmp"
	"io/fs"
	"os"
	"slices"
	"time"
)

// A sighting is a file as it was seen in the watched folder.
type sighting struct {
	fs.FileInfo
	// since is when it was first seen like this. The file's own time cannot
	// tell, since it may come from another clock, or be kept by a copy.
	since time.Time
	// marker is the name of its marker, if it has one.
	marker string
}

func unchanged(a, b fs.FileInfo) bool {
	return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && os.SameFile(a, b)
}

// look lists the folder once, and returns its complete files in order.
func (r *reader) look(root *os.Root) (complete []sighting, err error) {
	names, err := list(root, ".")
	if err != nil {
		return nil, err
	}
	markers := map[string]string{}
	for _, name := range names {
		markers[r.markedBy(name)] = name
	}
	seen := make(map[string]sighting, len(r.seen))
	for _, name := range names {
		if !r.wants(name) || r.Marker != "" && markers[name] == "" {
			continue
		}
		info, err := root.Lstat(name)
		if err != nil || info.IsDir() {
			r.note(err)
			continue
		}
		s := sighting{info, time.Now(), markers[name]}
		if last, known := r.seen[name]; known && unchanged(last.FileInfo, info) {
			s.since = last.since
		}
		if seen[name] = s; s.marker != "" || time.Since(s.since) >= r.Settle {
			complete = append(complete, s)
		}
	}
	r.seen = seen
	slices.SortFunc(complete, func(a, b sighting) int { return r.compare(a, b) })
	return complete, nil
}

func (c ReadConfig) compare(a, b fs.FileInfo) int {
	if c.Order == byName {
		return cmp.Compare(a.Name(), b.Name())
	}
	return cmp.Or(a.ModTime().Compare(b.ModTime()), cmp.Compare(a.Name(), b.Name()))
}

// list returns the names in a folder, sorted.
func list(root *os.Root, folder string) ([]string, error) {
	f, err := root.OpenFile(folder, readFlags, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return names, err
}
