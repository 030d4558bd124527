package file

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const byName = "name"

// ReadConfig is the settings of a file-read device.
type ReadConfig struct {
	Folder    string        `yaml:"folder" required:"true" doc:"The folder to watch. Folders within it are not read."`
	Pattern   string        `yaml:"pattern" doc:"The names to take, with *, ? and [a-z], in any letter case."`
	Order     string        `yaml:"order" enum:"oldest,name" doc:"Which of the complete files goes first. With name, a file also waits for an earlier name that is being written."`
	Settle    time.Duration `yaml:"settle" doc:"How long a file must be seen unchanged, and with no writer, to count as complete."`
	Marker    string        `yaml:"marker" doc:"An ending such as .ok. In place of settling, a.csv is then complete once a.csv.ok exists."`
	Poll      time.Duration `yaml:"poll" doc:"The pause between two looks at the folder."`
	Done      string        `yaml:"done" doc:"Where stored files go, within the folder."`
	Failed    string        `yaml:"failed" doc:"Where files go that cannot be stored, or that change after they were taken, within the folder."`
	Singleton bool          `yaml:"singleton" doc:"Watches on one node only. Turn it off if each node has a folder of its own."`
}

// ReadKind returns the file-read kind.
func ReadKind() devices.Kind {
	shared := new(activity)
	return devices.SourceKind("file-read", "Takes each complete file from a folder, and moves it aside once it is stored.",
		ReadConfig{Pattern: "*", Order: "oldest", Settle: 5 * time.Second, Poll: time.Second, Done: "done", Failed: "failed", Singleton: true},
		func(c ReadConfig, env devices.Env) (devices.Source, error) { return newReader(c, env, shared), nil })
}

// Validate implements [devices.Validator].
func (c ReadConfig) Validate() (problems []devices.Problem) {
	refuse := func(key, text string) { problems = append(problems, devices.Problem{Key: []string{key}, Text: text}) }
	if c.Folder == "" || strings.ContainsAny(c.Folder, "*\x00\r\n") {
		refuse("folder", `write a folder's path, such as /srv/inbox, and choose its files with pattern: "*.csv"`)
	}
	switch _, err := path.Match(c.Pattern, ""); {
	case err != nil, c.Pattern == "", strings.ContainsAny(c.Pattern, "/{"):
		refuse("pattern", `write one pattern for a name, with *, ? and [a-z] and no folder or braces, such as "*.csv"`)
	case isTemporary(c.Pattern):
		refuse("pattern", "hidden and temporary names are never taken; write the pattern of the finished files")
	case c.markedBy(c.Pattern) != "":
		refuse("pattern", "it fits only the markers; write the pattern of the files that they mark")
	}
	if strings.ContainsAny(c.Marker, `/\*?`) {
		refuse("marker", "write only the ending that a marker adds to its file's name, such as .ok")
	}
	if c.Poll < 10*time.Millisecond {
		refuse("poll", "must be at least 10ms")
	}
	for _, aside := range [][2]string{{"done", c.Done}, {"failed", c.Failed}} {
		top, _, _ := strings.Cut(filepath.ToSlash(filepath.Clean(aside[1])), "/")
		if !filepath.IsLocal(aside[1]) || top == "." || top == claimsFolder {
			refuse(aside[0], "write the name of a folder within the watched one, such as "+aside[0])
		}
	}
	if filepath.Clean(c.Done) == filepath.Clean(c.Failed) {
		refuse("failed", "files that failed would pass for stored ones; write another folder than done's")
	}
	return problems
}

// ValidatePeer implements [devices.PeerValidator]. It knows the patterns that are sure to overlap.
func (c ReadConfig) ValidatePeer(channel string, peer any) []devices.Problem {
	other := peer.(*ReadConfig)
	overlap := strings.EqualFold(c.Pattern, other.Pattern) || c.Pattern == "*" || other.Pattern == "*"
	apart := c.Marker != "" && other.Marker != "" && !strings.EqualFold(c.Marker, other.Marker)
	if filepath.Clean(c.Folder) != filepath.Clean(other.Folder) || !overlap || apart {
		return nil
	}
	return []devices.Problem{{Key: []string{"folder"}, Text: "the channel " + channel +
		" takes the same files, and each would go to whichever looks first; give the two different patterns or folders, or read in one and branch to the other"}}
}

// Describe implements [devices.Describer].
func (c ReadConfig) Describe() string { return "read " + filepath.Join(c.Folder, c.Pattern) }

// wants reports whether a name is that of a file to take.
func (c ReadConfig) wants(name string) bool {
	fits, _ := path.Match(strings.ToLower(c.Pattern), strings.ToLower(name))
	return fits && !isTemporary(name) && c.markedBy(name) == ""
}

// markedBy returns the name of the file that a marker is for, or "" if the name is no marker's.
func (c ReadConfig) markedBy(name string) string {
	if end := len(name) - len(c.Marker); c.Marker != "" && end > 0 && strings.EqualFold(name[end:], c.Marker) {
		return name[:end]
	}
	return ""
}

// isTemporary knows the names that editors, browsers, transfer programs and
// file managers give to what is unfinished or their own.
func isTemporary(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~") || strings.HasSuffix(name, "~") ||
		name == "thumbs.db" || name == "desktop.ini" ||
		slices.Contains([]string{".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp"}, path.Ext(name))
}
