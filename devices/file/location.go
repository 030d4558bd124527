package file

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
	"github.com/sluice-engine/sluice/devices/file/internal/s3fs"
	"github.com/sluice-engine/sluice/devices/file/internal/sftpfs"
)

const (
	schemeSFTP = "sftp"
	schemeS3   = "s3"
)

// A scheme has at least two characters, so a drive letter is not one.
var urlPattern = regexp.MustCompile(`(?s)^([A-Za-z][A-Za-z0-9]+)://([^/]*)/?(.*)$`)

// A location is a local path or a URL. A URL's path is used as it is written, with no percent-decoding.
type location struct {
	// scheme is empty for a local path.
	scheme string
	// authority is the user, host and port, or the bucket.
	authority string
	// path does not include the slash after the authority.
	path string
}

func parseLocation(text string) location {
	parts := urlPattern.FindStringSubmatch(text)
	if parts == nil {
		return location{path: text}
	}
	return location{strings.ToLower(parts[1]), parts[2], parts[3]}
}

func (l location) isRemote() bool { return l.scheme != "" }

// join returns the location of a name within this one, in its shortest form.
func (l location) join(name string) string {
	if !l.isRemote() {
		return filepath.Join(l.path, name)
	}
	return l.scheme + "://" + l.authority + path.Join("/", l.path, name)
}

// SFTPAccess holds the settings for an sftp:// location.
type SFTPAccess = sftpfs.Settings

// S3Access holds the settings for an s3:// location.
type S3Access = s3fs.Settings

// Access holds the settings for a remote location.
type Access struct {
	SFTPAccess
	S3Access
}

// problems checks a location and the settings for it. key is the setting that has the location. Every
// problem that depends on the scheme being absent is reported there, because an unset variable may stand for it.
func (a Access) problems(key string, l location) []devices.Problem {
	problems := slices.Concat(
		devices.Require(l.scheme == schemeSFTP || !sftpfs.IsSet(a.SFTPAccess),
			"password, private_key, passphrase, host_key and known_hosts are for SFTP; remove them, or write sftp://user@host/path", key),
		devices.Require(l.scheme == schemeS3 || a.S3Access == S3Access{},
			"endpoint, region, profile and the role's settings are for S3; remove them, or write s3://bucket/path", key),
	)
	switch l.scheme {
	case "":
		return problems
	case schemeSFTP:
		problems = append(problems, sftpfs.Problems(a.SFTPAccess, key, l.authority)...)
	case schemeS3:
		problems = append(problems, s3fs.Problems(a.S3Access, key, l.authority)...)
	default:
		return devices.Require(false, "write a local path, sftp://user@host/path or s3://bucket/path; no other kind of URL is supported", key)
	}
	isPlain := l.path == "" || path.Clean("/"+l.path) == "/"+strings.TrimSuffix(l.path, "/")
	return append(problems, devices.Require(isPlain, "the URL's path cannot have an empty name, . or .. in it", key)...)
}

// remote returns the system of a remote location. It does not connect yet.
func (a Access) remote(l location) filesys.Remote {
	if l.scheme == schemeS3 {
		return s3fs.New(l.authority, a.S3Access)
	}
	return sftpfs.New(l.authority, a.SFTPAccess)
}
