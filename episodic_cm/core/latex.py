"""Plain text as LaTeX, for tables and for matplotlib's pgf back end."""

import re
import unicodedata

from episodic_cm.core.text import printable

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "§": r"\S{}",
    # After the end of a row, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
# pdflatex has these in formulas only. It has no omicron, tick or cross even there.
_SYMBOLS = (
    "αalpha βbeta γgamma δdelta εepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu "
    "νnu ξxi πpi ρrho σsigma τtau υupsilon φphi χchi ψpsi ωomega ΓGamma ΔDelta "
    "ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΦPhi ΨPsi ΩOmega ςvarsigma ϵepsilon ℓell "
    "≤leq ≥geq ≈approx ≠neq ∼sim ≡equiv ≪ll ≫gg ∞infty ∈in ∅emptyset ∑sum √surd "
    "∂partial ∇nabla ∆Delta ⊕oplus ⊗otimes ∘circ ∗ast ⋅cdot ⋆star ★star ′prime "
    "↔leftrightarrow ↓downarrow ⇒Rightarrow ✓surd ✔surd ✗times ✘times ✕times"
)
_LATEX |= {word[0]: f"$\\{word[1:]}$" for word in _SYMBOLS.split()}
_LATEX |= {"ο": "$o$", "−": "$-$"}
# And its default font encoding lacks these.
_LATEX |= {
    char: f"{{\\fontencoding{{T1}}\\selectfont {char}}}"
    for char in 'ąĄęĘįĮųŲǫǪđĐðÐþÞŋŊ«»‹›„‚"'
}


def as_latex(text: str) -> str:
    """Return the LaTeX that prints a line of text as it is."""
    text = unicodedata.normalize("NFC", printable(text))
    # A pair of hyphens would become a dash.
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))
