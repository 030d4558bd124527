package config

import (
	"cmp"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// A Loader reads and validates channel files. It does not use the network, and
// reads only the files that it is given, those that they name, and those that contain their secrets.
type Loader struct {
	// Kinds are the types of device that a file may name, besides the queue and the branch.
	Kinds []devices.Kind
	// Env looks up a variable. If it is nil, the process's environment is used.
	Env func(name string) (string, bool)
	// MaxFileSize limits the size of a channel file, a library, a YAML list of instances and a secret's file. 0 means 1MB.
	MaxFileSize devices.Size
	// Limits apply to the channels' jq programs and templates.
	Limits query.Limits
	// WithoutSecrets replaces an unset ${secret:NAME} with a placeholder, and reports no finding for it.
	// [Channel.Unchecked] lists the settings that got one. Such a channel must not be served.
	WithoutSecrets bool
	// WithoutVariables does the same for a ${NAME} that is unset and has no default.
	WithoutVariables bool
}

// Parse is [Loader.ParseAll] for a file that gives one channel.
func (l Loader) Parse(file string, data []byte) (*Channel, Findings) {
	channels, findings := l.ParseAll(file, data, "")
	if findings != nil {
		return nil, findings
	}
	if len(channels) > 1 {
		return nil, Findings{fileFinding(file, "the file has %d instances, where one channel is expected", len(channels))}
	}
	return channels[0], nil
}

// ParseAll checks the contents of one file. It returns its channels or findings, never both. Unless only is empty,
// it checks just the channel that [Channel.IsNamed] so. It does not check whether a branch's targets exist; [Loader.Load] does.
func (l Loader) ParseAll(file string, data []byte, only string) ([]*Channel, Findings) {
	source := &sourceFile{loader: l, shared: newSharedFiles(), folder: folderOf(file), name: file, data: data}
	source.decodeHeads()
	source.decodeDevices()
	channels, findings := source.finish(func(c *Channel) bool { return only == "" || c.IsNamed(only) })
	if findings != nil {
		return nil, findings
	}
	if channels == nil {
		advice, _ := suggest(only, source.names())
		return nil, Findings{fileFinding(file, "the file has no instance %s; %s", quoteKey(only), advice)}
	}
	return channels, nil
}

// Decode checks the settings of one device alone, without name, type, retry or
// timeout. It returns a config for kind.Open or findings, never both.
func (l Loader) Decode(kind devices.Kind, settingsYAML string) (config any, findings Findings) {
	d := l.newDecoder(kind.Type)
	config = kind.NewConfig()
	root, ok := d.doc.parse([]byte(settingsYAML), oneChannelPerFile)
	if root == nil {
		root = emptyMapping()
	}
	if ok {
		d.decodeMapping(root, nil, "a mapping of settings", config)
	}
	if findings := d.finish(); findings != nil {
		return nil, findings
	}
	return config, nil
}

func (l Loader) maxFileSize() devices.Size { return cmp.Or(l.MaxFileSize, devices.MB) }
