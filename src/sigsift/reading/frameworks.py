"""What the field's frameworks call their weights, ids, truth and particles.

A recipe lists columns, of which those after a `?` are taken only where the files have them. A
weight is their product, with the first item of a list. Patterns are searched for in a name.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Framework:
    """One layout. Its patterns hold only in its own files."""

    name: str
    marks: tuple[str, ...]  # recipes, any of which tells the layout
    weight: str = ""
    ids: tuple[str, ...] = ()
    simulated: str = ""  # a column that collision data lack
    matches: tuple[str, ...] = ()  # columns that tell a true candidate from a false one
    classes: tuple[str, str] = ("== 1", "== 0")  # the tests of such a column, signal's first
    truth: str = ""
    bookkeeping: str = ""
    sum_of_weights: str = '"Runs:genEventSumw"'
    advice: str = ""
    normalisations: tuple[tuple[str, str], ...] = ()  # a recipe of factors, and what divides them
    nominal: str = ""  # how the names of unvaried columns end


FRAMEWORKS = (
    Framework(
        "CMS NanoAOD",
        marks=("run luminosityBlock event",),
        weight="genWeight ?puWeight",
        ids=("run luminosityBlock event",),
        simulated="genWeight",
        truth=r"_fiducialGen|^L1(PreFiring|simulation)",
        bookkeeping=r"^(HLT|L1|Flag_|DST_|n?TrigObj|bunchCrossing|orbitNumber)|Idx|(Up|Down)$",
        advice="Triggers and filters belong in `select`. No scale factors are applied.",
    ),
    Framework(
        "ATLAS PHYSLITE",
        marks=("EventInfoAuxDyn.eventNumber",),
        weight="EventInfoAuxDyn.mcEventWeights ?EventInfoAuxDyn.PileupWeight_NOSYS "
        "?EventInfoAuxDyn.beamSpotWeight",
        ids=(
            "?EventInfoAuxDyn.mcChannelNumber ?EventInfoAuxDyn.runNumber "
            "EventInfoAuxDyn.eventNumber",
        ),
        simulated="EventInfoAuxDyn.mcEventWeights",
        truth=r"^(BornLeptons|HardScatter)",
        bookkeeping=r"^(?!Analysis(Jets|LargeRJets|Electrons|Muons|Photons|TauJets)AuxDyn)|m_pers",
        sum_of_weights="1.0",
        advice="Momenta are in MeV. MET_Core holds terms of the missing energy, not its total.",
    ),
    Framework(
        "ATLAS open data",
        marks=("mcWeight scaleFactor_PILEUP", "mcWeight channelNumber", "lep_n lep_pt trigE"),
        weight="mcWeight ?scaleFactor_PILEUP ?scaleFactor_ELE ?scaleFactor_MUON "
        "?scaleFactor_LepTRIGGER",
        normalisations=(("xsec ?kfac ?filteff", "sum_of_weights"), ("XSection", "SumWeights")),
        ids=("?channelNumber ?runNumber eventNumber",),
        truth=r"^(filteff|kfac|num_events)$",
        bookkeeping=r"_syst$|^trig[A-Z]|_jer\d",
        sum_of_weights="1.0",
        advice="Add the scale factors of any b-tags, photons or taus that you select. A weight with "
        "a cross-section gives yields for 1 pb⁻¹, so multiply it by your luminosity.",
    ),
    Framework(
        "ATLAS TopCPToolkit",
        marks=("weight_mc_NOSYS", "eventNumber met_met_NOSYS", "eventNumber jet_pt_NOSYS"),
        weight="weight_mc_NOSYS ?weight_pileup_NOSYS ?weight_beamspot ?globalTriggerEffSF_NOSYS "
        "?weight_leptonSF_tight_NOSYS ?weight_jvt_effSF_NOSYS",
        ids=("?mcChannelNumber ?runNumber eventNumber",),
        simulated="weight_mc_NOSYS",
        bookkeeping=r"__\d+(up|down)$|^(pass_|trig|globalTrigger)|_select_",
        sum_of_weights="1.0",
        advice="Momenta are in MeV. A pass_ flag belongs in `select`, and an object's select_ flag "
        "in its collection's. Add the scale factor of any b-tag that you use.",
        nominal="_NOSYS",
    ),
    Framework(
        "Les Houches events",
        marks=("aqcd Particle_status",),
        weight="weight",
        simulated="aqcd",
        bookkeeping=r"^(Particle_|process$|scale$|aq)|_id$",
        sum_of_weights='"events"',
        advice="These are partons, without a shower or a detector. Give each sample its cross-section.",
    ),
    Framework(
        "Delphes",
        marks=("Event.Weight", "Event.Number", "Jet.PT Jet_size"),
        weight="Event.Weight",
        truth=r"^Particle([._]|$)|\.(Flavor|TauFlavor|PID|IsPU|IsRecoPU)",
        bookkeeping=r"^Event([._]|LHEF|$)|\.(fUniqueID|fBits)$|^(EFlow|Track|Tower)",
        sum_of_weights='"events"',
    ),
    Framework(
        "LHCb DecayTreeTuple",
        marks=("nCandidate", "EventInSequence", "RUNNUMBER EVENTNUMBER"),
        ids=("?runNumber eventNumber", "?RUNNUMBER EVENTNUMBER"),
        bookkeeping=r"^(BCID|BCType|BUNCHCROSSING_\w+|Polarity)$|TCK$|_(ID|Dec|TIS|TOS)$",
        sum_of_weights="1.0",
        advice="Match the signal in its own `select`, as by B_BKGCAT == 0, and keep the mass "
        "that you fit out of the features.",
    ),
    Framework(
        "Belle II",
        marks=("__event__",),
        weight="__weight__",
        ids=("?__experiment__ ?__run__ ?__production__ __event__",),
        matches=("isSignal", "isSignalAcceptMissingNeutrino", "isSignalAcceptMissing"),
        truth=r"(^|_)(is(Not)?ContinuumEvent|isExtendedSignal|isMisidentified|isWrongCharge"
        r"|isCloneTrack|nMC)",
        bookkeeping=r"^__\w+__$",
        sum_of_weights="1.0",
        advice="Keep what you fit, such as Mbc or deltaE, out of the features.",
    ),
    Framework(
        "ALICE O2",
        marks=("fIndexCollisions", "fFlagMcMatchRec", "fFlagMc", "fPt fEta fPhi", "fPosZ"),
        ids=("?fRunNumber fIndexCollisions", "?fRunNumber fCollisionId"),
        matches=("fFlagMcMatchRec", "fFlagMc"),
        classes=("!= 0", "== 0"),
        truth=r"^f(\w*M[cC]([A-Z]|$)|Gen[A-Z]|\w+Gen$|IsCandidateSwapped|IsPhysicalPrimary)",
        bookkeeping=r"^f(Index|RunNumber|GlobalBC|Timestamp|CollisionId|CandidateSelFlag)",
        sum_of_weights="1.0",
        advice="Keep the mass that you fit, such as fM, out of the features.",
    ),
)
UNKNOWN = Framework("", marks=())

# In any file. An analyst's own total comes before a framework's recipe, and the rest after it.
TOTAL_WEIGHTS = ("weight", "totalWeight", "total_weight", "eventWeight", "event_weight")
OTHER_WEIGHTS = ("genWeight", "mcWeight", "mc_weight", "weight_mc", "w")
LONE_WEIGHT = r"(?i)^((.|evt|final|full|nominal)_?)?(weights?|wgt)$"
LABELS = ("label", "class", "target", "is_signal", "isSignal", "signal", "y")
IDS = ("run luminosityBlock event", "runNumber eventNumber", "run event", "eventNumber",
       "eventId", "event_id", "event", "id")  # fmt: skip

# Names that mean the same in any file, so that a training warns of them too.
WEIGHT_NAMES = r"(?i)weight|wgt|xsec|cross_?section|scale_?factor|^(evt_?|mc_?|gen_?)?wt?$"
ID_NAMES = (
    r"(?i)^(id|index|entry|(event|evt|run|lumi|luminosity|channel|mc_?channel|dataset|sample"
    r"|process|ds)_?(id|no|nr|num|number|block)?"
    r"|GpsTime|EventInSequence|nCandidate|totCandidates"
    r"|__(experiment|run|event|production|candidate|ncandidates)__)$"
)
TRUTH_NAMES = (
    r"^[nN]?(MC(?!T\d*$|T_|ut)|mc[A-Z_]|(Sub)?Gen(?!eric)|gen[A-Z_]|LHE|HTXS|Pileup_)|_(n?[gG]en|mc|MC(?!\d+Tune))"
    r"|(?i:truth|(^|_)n?true|parton|hadronFlav|_n[BC]Hadrons|pdg_?id)"
    r"|_BKGCAT$|(^|_)isSignal"
)
STORAGE_NAMES = r"^_collection\d+\."  # an RNTuple shows these under their own names too

# An event's own weight. Collision data have none, or one that is always 0 or 1.
EVENT_WEIGHTS = r"(?i)weight|wgt|^(evt_?|mc_?|gen_?)?wt?$"
# What collision data are called: by that word, a period of running, or one of CMS's primary datasets.
DATA_NAMES = (
    r"(?i:(^|[^a-z])(?<!open.)(real|collision)?data(?!set)|collisions|observed|(^|[^a-z])period[a-z]\b)"
    r"|[a-z](?<!Open)Data(?!set)|Run20\d\d|(?i:(single|double)_?(mu|el|eg|photon)|muoneg|jetht|egamma"
    r"|physics_main)"
)
# The roles that other names state, and those that a process's name only suggests.
STATED_ROLES = (
    ("signal", r"(?i)(?<!de)sig|TreeS$"),
    ("background", r"(?i)bkg|backg|(^|[_-])bg|TreeB$"),
)
SUGGESTED_ROLES = (
    ("signal", r"(?i)prime|susy|higgs|^(dm|tth|ggh|vbf|hh)([\d_-]|$)|[_-](gg|vbf)h125"),
    ("background", r"(?i)ttbar|top|jets|qcd|drell|diboson|(^|[_-])(tt|dy|ww|wz|zz)([_-]|$)"),
)

# How a column's name ends, in lower case, for each component of a four-vector.
COMPONENTS = {
    "pt": ("pt", "fpt", "fcoordinates.fpt", "et", "met"),
    "eta": ("eta", "feta", "fcoordinates.feta"),
    "phi": ("phi", "fphi", "fcoordinates.fphi"),
    "px": ("px", "fpx", "fp.fx", "fcoordinates.fx", "fx"),
    "py": ("py", "fpy", "fp.fy", "fcoordinates.fy", "fy"),
    "pz": ("pz", "fpz", "fp.fz", "fcoordinates.fz"),
    "mass": ("mass", "m", "fm", "fcoordinates.fm"),
    "energy": ("energy", "e", "pe", "fe", "fcoordinates.fe", "fcoordinates.ft"),
}
# By name: the whole of what precedes those endings, and how many are kept. 0 is one particle.
PARTICLES = {
    "jets": (r"jets?(_?p4)?|analysisjetsauxdyn", 4),
    "large_jets": (r"(fat|large_?r_?)jets?|analysislargerjetsauxdyn", 2),
    "leptons": (r"lep(ton)?s?(_?p4)?", 4),
    "electrons": (r"(el|ele|electrons?)(_?p4)?|analysiselectronsauxdyn", 2),
    "muons": (r"(mu|muons?)(_?p4)?|analysismuonsauxdyn", 2),
    "taus": (r"taus?(_?p4)?|analysistaujetsauxdyn", 2),
    "photons": (r"(ph|photons?)(_?p4)?|analysisphotonsauxdyn", 2),
    "met": (r"met|missinget|pfmet", 0),
}
# The fields to take of a collection that has many.
FIELDS = r"(?i)^(charge|q|type|btag|btagDeepFlavB|MV2c10|btag_quantile|TauTag)$"


def columns_of(recipe: str, find: Callable[[str], str | None]) -> list[str]:
    """Return a recipe's columns as `find` spells them, or none if one that is needed is missing."""
    found = {word: find(word.removeprefix("?")) for word in recipe.split()}
    is_whole = all(column or word.startswith("?") for word, column in found.items())
    return list(filter(None, found.values())) if is_whole else []


def framework_of(columns: set[str]) -> Framework:
    """Return the layout that has these columns, or `UNKNOWN`."""
    fitting = (
        framework
        for framework in FRAMEWORKS
        if any(columns >= {*m.split()} for m in framework.marks)
    )
    return next(fitting, UNKNOWN)


def fits(pattern: str, name: str) -> bool:
    """An empty pattern fits nothing."""
    return bool(pattern and re.search(pattern, name))
