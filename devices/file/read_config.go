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

// ReadConfig holds the settings of a file-read device.
type ReadConfig struct {
	Folder    string         `yaml:"folder" required:"true" doc:"The folder to watch, absolute or relative to the server's working folder. It may also be sftp://user@host:port/path or s3://bucket/prefix. It must exist and be writable. Subfolders are not read, and no link is followed out of a local one."`
	Pattern   string         `yaml:"pattern" doc:"The names to take, with *, ? and [a-z], in any letter case. Channels that share a folder need patterns that do not overlap."`
	Order     string         `yaml:"order" enum:"oldest,name" doc:"Which complete file goes first. With name, a file also waits for an earlier name that was there when it arrived, unless that one only lacks its marker."`
	Settle    *time.Duration `yaml:"settle" doc:"How long a file must be seen unchanged, and with no writer, to count as complete. The default is 5s, and 1m for SFTP, which cannot show a writer. Unless this is set, an SFTP file whose size is a multiple of 1,024 bytes waits 1h, because it may be a stalled upload. A writer that keeps a file open and unchanged for 30s makes the device unhealthy."`
	Marker    string         `yaml:"marker" doc:"A suffix such as .ok, used in place of settle: a.csv is complete once a.csv.ok exists and a.csv has no writer. The marker is then deleted. If it is older than the file's last change, the file waits for settle, and at least for its default."`
	Poll      *time.Duration `yaml:"poll" doc:"The time between two scans of the folder. The default is 1s, and 10s for SFTP and S3."`
	Done      string         `yaml:"done" doc:"Where stored files go, within the folder. If the name is taken or no hard link can be made, the file goes into a subfolder. Sluice never empties it; move a file back to read it again."`
	Failed    string         `yaml:"failed" doc:"Where files go that cannot be stored, or that change after they were taken, within the folder. NAME.reason.txt says why."`
	Singleton bool           `yaml:"singleton" doc:"Watches on one node only, which can be any node, so all must see the same folder. Turn it off if each node has its own local folder."`
	Access
}

// ReadKind returns the file-read kind.
func ReadKind() devices.Kind {
	shared := new(writerWatcher)
	defaults := ReadConfig{
		Pattern:   "*",
		Order:     "oldest",
		Done:      "done",
		Failed:    "failed",
		Singleton: true,
	}
	return devices.SourceKind("file-read", "Takes each complete file from a folder, and moves it aside once it is stored.", defaults,
		func(c ReadConfig, env devices.Env) (devices.Source, error) { return newReader(c, env, shared), nil })
}

// Validate implements [devices.Validator].
func (c ReadConfig) Validate() (problems []devices.Problem) {
	refuse := func(key, text string) { problems = append(problems, devices.Problem{Key: []string{key}, Text: text}) }
	if c.Folder == "" || strings.ContainsAny(c.Folder, "*\x00\r\n") {
		refuse("folder", `write a folder's path, such as /srv/inbox, and choose its files with pattern: "*.csv"`)
	}
	folder := parseLocation(c.Folder)
	problems = append(problems, c.problems("folder", folder)...)
	if folder.isRemote() && !c.Singleton {
		refuse("singleton", "all nodes see the same remote folder, so only one may read it; remove singleton")
	}
	_, err := path.Match(c.Pattern, "")
	switch {
	case err != nil, c.Pattern == "", strings.ContainsAny(c.Pattern, "/{"):
		refuse("pattern", `write one pattern for a name, with *, ? and [a-z] and no folder or braces, such as "*.csv"`)
	case isTemporary(c.Pattern):
		refuse("pattern", "hidden and temporary names are never taken; write the pattern of the finished files")
	case c.markedBy(c.Pattern) != "":
		refuse("pattern", "it matches only the markers; write the pattern of the files that they mark")
	}
	if strings.ContainsAny(c.Marker, `/\*?`) {
		refuse("marker", "write only the ending that a marker adds to its file's name, such as .ok")
	}
	if timingOf(c).pollInterval < 10*time.Millisecond {
		refuse("poll", "must be at least 10ms")
	}
	for _, folder := range []struct{ key, path string }{{"done", c.Done}, {"failed", c.Failed}} {
		top, _, _ := strings.Cut(filepath.ToSlash(filepath.Clean(folder.path)), "/")
		if !filepath.IsLocal(folder.path) || top == "." || top == claimsFolder {
			refuse(folder.key, "write the name of a folder within the watched one, such as "+folder.key)
		}
	}
	if filepath.Clean(c.Done) == filepath.Clean(c.Failed) {
		refuse("failed", "failed files would be mixed with stored ones, because done is the same folder; choose another folder")
	}
	return problems
}

// ValidatePeer implements [devices.PeerValidator]. It detects only the patterns
// that are certain to overlap.
func (c ReadConfig) ValidatePeer(channel string, peer any) []devices.Problem {
	other := peer.(*ReadConfig)
	overlap := strings.EqualFold(c.Pattern, other.Pattern) || c.Pattern == "*" || other.Pattern == "*"
	differentMarkers := c.Marker != "" && other.Marker != "" && !strings.EqualFold(c.Marker, other.Marker)
	sameFolder := parseLocation(c.Folder).join("") == parseLocation(other.Folder).join("") && c.Endpoint == other.Endpoint
	if !sameFolder || !overlap || differentMarkers {
		return nil
	}
	return []devices.Problem{{Key: []string{"folder"}, Text: "the channel " + channel +
		" takes the same files, and each would go to whichever looks first; give the two different patterns or folders, or read in one and branch to the other"}}
}

// Describe implements [devices.Describer].
func (c ReadConfig) Describe() string { return "read " + parseLocation(c.Folder).join(c.Pattern) }

// wants reports whether a file with this name is to be taken.
func (c ReadConfig) wants(name string) bool {
	fits, _ := path.Match(strings.ToLower(c.Pattern), strings.ToLower(name))
	return fits && !isTemporary(name) && c.markedBy(name) == ""
}

// markedBy returns the name of the file that a marker belongs to, or "" if name
// is not a marker.
func (c ReadConfig) markedBy(name string) string {
	end := len(name) - len(c.Marker)
	if c.Marker != "" && end > 0 && strings.EqualFold(name[end:], c.Marker) {
		return name[:end]
	}
	return ""
}

// isTemporary reports whether a name is one that editors, browsers, transfer
// programs or file managers use for unfinished files or their own files.
func isTemporary(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~") || strings.HasSuffix(name, "~") ||
		name == "thumbs.db" || name == "desktop.ini" ||
		slices.Contains([]string{".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp"}, path.Ext(name))
}
