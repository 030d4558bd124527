package file

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"
)

// stallLimit is how long a writer may hold up files before the device is unhealthy.
const stallLimit = 30 * time.Second

// A sighting is a file as it was seen in the watched folder.
type sighting struct {
	fs.FileInfo
	// arrived is when its name was first seen, changed when it was first seen
	// like this, and busy when it was last seen to change or to have a writer. The
	// file's own time cannot tell, since it may come from another clock, or be kept by a copy.
	arrived, changed, busy time.Time
	// marker is the name of its marker, if it has one.
	marker string
	// reported says that an errored message tells that it cannot be moved.
	reported bool
}

func unchanged(a, b fs.FileInfo) bool {
	return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && os.SameFile(a, b)
}

// look lists the folder once, and returns the files that can be taken, in order.
func (r *reader) look(root *os.Root) (ready []sighting, err error) {
	files, err := r.sightings(root)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	r.seen = make(map[string]sighting, len(files))
	// first arrived first among the files that were passed over.
	var first *sighting
	for _, s := range files {
		writing := r.hasWriter(root, s)
		if writing {
			s.busy = now
		}
		r.seen[s.Name()] = s
		complete := !writing && (s.marker != "" || now.Sub(s.busy) >= r.Settle)
		// A file does not wait for one that came after it, or steady arrivals could hold it for ever.
		held := r.Order == byName && first != nil && !first.arrived.After(s.arrived)
		switch {
		case complete && !held:
			ready = append(ready, s)
			continue
		case writing && now.Sub(s.changed) >= stallLimit:
			r.note(fmt.Errorf("%q is open for writing or locked, but has stopped changing; it is taken once its writer closes it", s.Name()))
		case complete && now.Sub(s.busy) >= r.Settle+stallLimit:
			r.note(fmt.Errorf("%q is still being written, and files with later names wait for it", first.Name()))
		}
		if first == nil || s.arrived.Before(first.arrived) {
			first = &s
		}
	}
	return ready, nil
}

// sightings returns the files that the settings ask for, complete or not, in order.
func (r *reader) sightings(root *os.Root) (files []sighting, err error) {
	now := time.Now()
	names, err := list(root, ".")
	if err != nil {
		return nil, err
	}
	markers := map[string]string{}
	for _, name := range names {
		markers[r.markedBy(name)] = name
	}
	for _, name := range names {
		if !r.wants(name) || r.Marker != "" && markers[name] == "" {
			continue
		}
		info, err := root.Lstat(name)
		if err != nil || info.IsDir() {
			r.note(err)
			continue
		}
		s, known := r.seen[name]
		if !known {
			s.arrived = now
		}
		if !known || !unchanged(s.FileInfo, info) {
			// The listing may have been slow, so the file is only known to be like this from here on.
			s.changed, s.reported = time.Now(), false
			s.busy = s.changed
		}
		s.FileInfo, s.marker = info, markers[name]
		files = append(files, s)
	}
	slices.SortFunc(files, func(a, b sighting) int { return r.compare(a, b) })
	return files, nil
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
