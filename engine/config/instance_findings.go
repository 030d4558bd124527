package config

import (
	"fmt"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v4"
)

// A place is the position of a finding.
type place struct {
	file         string
	line, column int
}

func placeOf(f Finding) place { return place{f.File, f.Line, f.Column} }

func placeOfNode(file string, n *yaml.Node) place { return place{file, n.Line, n.Column} }

// A decodedChannel is one channel of a file, with the decoder that has its findings. The channel may be nil.
type decodedChannel struct {
	decoder *decoder
	channel *Channel
}

// mergeFindings returns the findings of the channels that one file gives. A finding that all the
// instances have is given once. Any other names its instance.
func mergeFindings(channels []decodedChannel) (all Findings) {
	if len(channels) == 1 && channels[0].decoder.vars.instance == nil {
		return channels[0].decoder.finish()
	}
	lists := make([]Findings, len(channels))
	same := map[Finding]int{}
	// owners has the indexes of the instances with a finding at each place.
	owners := map[place][]int{}
	for i, channel := range channels {
		lists[i] = channel.decoder.finish()
		for _, finding := range lists[i] {
			same[finding]++
			at := placeOf(finding)
			owners[at] = slices.Compact(append(owners[at], i))
		}
	}
	for i, channel := range channels {
		for _, finding := range lists[i] {
			at := placeOf(finding)
			switch {
			case len(channels) > 1 && same[finding] == len(channels):
			case !isCommon(owners[at], len(channels)) || channel.decoder.ownMistakes[at]:
				finding.Message += " (" + channel.describeOrigin() + ")"
			case i == owners[at][0]:
				finding.Message += fmt.Sprintf(" (%s, and likewise %s)", channel.describeOrigin(), countOthers(len(owners[at])-1))
			default:
				continue
			}
			all = append(all, finding)
		}
	}
	return all.sorted()
}

// isCommon reports whether the instances with these indexes probably have one mistake, of the file itself. They
// do if they are all the instances, or all that follow the first, as when each uses the first one's port.
func isCommon(owners []int, instances int) bool {
	if len(owners) == instances {
		return instances > 1
	}
	return len(owners) == instances-1 && owners[0] == 1 && len(owners) > 2
}

func countOthers(count int) string {
	if count == 1 {
		return "the other instance"
	}
	return fmt.Sprintf("%d other instances", count)
}

// describeOrigin names an instance, and the line that it is written on.
func (d decodedChannel) describeOrigin() string {
	c := d.channel
	where := fmt.Sprintf("line %d", c.instance.line)
	if c.instance.file != d.decoder.findings.file {
		where += " of " + filepath.Base(c.instance.file)
	}
	if c.Name == "" {
		return "instance on " + where
	}
	return fmt.Sprintf("instance %s, %s", showKey(c.Redactor.String(c.Name)), where)
}
