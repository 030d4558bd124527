package file

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

// stallLimit is how long a writer may block files before the device becomes
// unhealthy.
const stallLimit = 30 * time.Second

// A seenFile is a file as it was last seen in the watched folder.
type seenFile struct {
	fs.FileInfo
	// arrived is when its name was first seen. changed is when it was first seen
	// in its current state. busy is when it was last seen to change or to have a
	// writer. The file's modification time is not used, because it may come from
	// another clock or be preserved by a copy.
	arrived, changed, busy time.Time
	// marker is nil if the device uses no markers.
	marker fs.FileInfo
	// hasOldMarker is true if the file has changed since its marker was written.
	// Such a marker may be left from an earlier upload.
	hasOldMarker bool
	// reported is true once an errored message says that the file cannot be
	// moved.
	reported bool
}

// scan lists the folder once, and returns the files that can be taken, in
// order.
func (r *reader) scan(root filesys.Folder) (ready []seenFile, err error) {
	files, err := r.matchingFiles(root)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	r.seen = make(map[string]seenFile, len(files))
	// first is the file that arrived earliest among those that were skipped.
	var first *seenFile
	for _, s := range files {
		writing := hasWriter(root, s)
		if writing {
			s.busy = now
		}
		r.seen[s.Name()] = s
		settle := r.settleOf(s)
		complete := !writing && now.Sub(s.busy) >= settle
		// A file does not wait for one that arrived after it. Otherwise a steady
		// flow of new files could block it forever.
		blocked := r.Order == byName && first != nil && !first.arrived.After(s.arrived)
		switch {
		case complete && !blocked:
			ready = append(ready, s)
			continue
		case writing && now.Sub(s.changed) >= stallLimit:
			r.recordFileErr(fmt.Errorf("%q is open for writing or locked, but has stopped changing; it is taken once its writer closes it", s.Name()))
		case complete && now.Sub(s.busy) >= settle+stallLimit:
			r.recordFileErr(fmt.Errorf("%q may be incomplete, and files with later names wait for it", first.Name()))
		}
		if first == nil || s.arrived.Before(first.arrived) {
			first = &s
		}
	}
	return ready, nil
}

// matchingFiles returns the files that match the settings, complete or not, in
// order.
func (r *reader) matchingFiles(root filesys.Folder) (files []seenFile, err error) {
	now := time.Now()
	entries, err := root.List(".")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("the folder does not exist")
	}
	if err != nil {
		return nil, err
	}
	markers := r.markersIn(entries)
	for _, entry := range entries {
		name := entry.Name()
		lacksMarker := r.Marker != "" && markers[name] == nil
		if !r.wants(name) || lacksMarker {
			continue
		}
		info, err := entry.Info()
		if err != nil || info.IsDir() {
			r.recordFileErr(err)
			continue
		}
		s, known := r.seen[name]
		if !known {
			s.arrived = now
		}
		s.hasOldMarker = s.isMarkerOld(markers[name], info)
		if !known || !filesys.Unchanged(s.FileInfo, info) {
			// Use the current time and not now: the listing may have been slow, and
			// this state is known only from here on.
			s.changed = time.Now()
			s.reported = false
			s.busy = s.changed
		}
		s.FileInfo = info
		s.marker = markers[name]
		files = append(files, s)
	}
	slices.SortFunc(files, func(a, b seenFile) int { return r.compare(a, b) })
	return files, nil
}

// markersIn returns the newest marker of each wanted file, by the file's name.
func (r *reader) markersIn(entries []filesys.Entry) map[string]fs.FileInfo {
	markers := map[string]fs.FileInfo{}
	for _, entry := range entries {
		marked := r.markedBy(entry.Name())
		if marked == "" || !r.wants(marked) {
			continue
		}
		marker, err := entry.Info()
		if err != nil {
			r.recordFileErr(err)
			continue
		}
		if other := markers[marked]; other == nil || isOlder(other, marker) {
			markers[marked] = marker
		}
	}
	return markers
}

// isMarkerOld reports whether a file has changed since its marker was written. s is from the scan before.
// Times alone do not show that if they have whole seconds, or if the sender sets them.
func (s seenFile) isMarkerOld(marker, file fs.FileInfo) bool {
	if marker == nil {
		return false
	}
	isSameMarker := s.marker != nil && filesys.Unchanged(s.marker, marker)
	if isSameMarker {
		return s.hasOldMarker || !filesys.Unchanged(s.FileInfo, file)
	}
	return isOlder(marker, file)
}

func isOlder(a, b fs.FileInfo) bool { return a.ModTime().Before(b.ModTime()) }

func (c ReadConfig) compare(a, b fs.FileInfo) int {
	if c.Order == byName {
		return cmp.Compare(a.Name(), b.Name())
	}
	return cmp.Or(a.ModTime().Compare(b.ModTime()), cmp.Compare(a.Name(), b.Name()))
}

// list returns the names in a folder, sorted.
func list(root filesys.Folder, folder string) ([]string, error) {
	entries, err := root.List(folder)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	slices.Sort(names)
	return names, err
}
