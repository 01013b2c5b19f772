package main

import (
	"encoding/xml"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/goccl/goccl/coll/conformance"
)

type junitSuite struct {
	Name       string          `xml:"name,attr"`
	Tests      int             `xml:"tests,attr"`
	Failures   int             `xml:"failures,attr"`
	Errors     int             `xml:"errors,attr"`
	Skipped    int             `xml:"skipped,attr"`
	Time       string          `xml:"time,attr"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Class   string       `xml:"classname,attr"`
	Name    string       `xml:"name,attr"`
	Time    string       `xml:"time,attr"`
	Failure *junitReason `xml:"failure"`
	Error   *junitReason `xml:"error"`
	Skipped *junitReason `xml:"skipped"`
}

type junitReason struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func newJUnitReason(text string) *junitReason {
	first, _, _ := strings.Cut(text, "\n")
	return &junitReason{first, text}
}

func junitSeconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 6, 64) }

// writeJUnit writes the report as one suite, whose classes are the families of cases.
// A run that was stopped, or that checked nothing, gets a last case with that error.
func writeJUnit(out io.Writer, report *conformance.Report, stopped error) error {
	suite := junitSuite{
		Name: "goccl conform", Failures: report.Failed, Skipped: report.Skipped, Time: junitSeconds(report.Elapsed),
		Properties: []junitProperty{{"backend", report.Backend}, {"version", strconv.Itoa(report.Version)}, {"seed", fmt.Sprint(report.Seed)}},
	}
	for _, result := range report.Results {
		family, _, _ := strings.Cut(result.Name, "/")
		c := junitCase{Class: family, Name: result.Name, Time: junitSeconds(result.Elapsed)}
		switch result.Status {
		case conformance.Failed:
			c.Failure = newJUnitReason(result.Reason)
		case conformance.Skipped:
			c.Skipped = newJUnitReason(result.Reason)
		case conformance.Passed:
		}
		suite.Cases = append(suite.Cases, c)
	}
	if stopped == nil && report.Failed == 0 {
		stopped = report.Err()
	}
	if stopped != nil {
		suite.Errors = 1
		suite.Cases = append(suite.Cases, junitCase{Class: "run", Name: "run", Time: junitSeconds(0), Error: newJUnitReason(stopped.Error())})
	}
	suite.Tests = len(suite.Cases)
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, text)
	}
	return err
}
