"""Which decoder and detector give a model the columns that it reads."""

from edgedetect_agent.capture.decoder import Decoder
from edgedetect_agent.cic.cutting import CicDecoder
from edgedetect_agent.cic.detector import CicDetector
from edgedetect_agent.cic.names import CIC2017
from edgedetect_agent.detector import Detector
from edgedetect_shared.errors import UserError
from edgedetect_shared.model import Model


def pipeline_for(model: Model, in_fleet: bool = False) -> tuple[type[Decoder], type[Detector]]:
    if model.feature_set != CIC2017:
        return Decoder, Detector
    if in_fleet:
        raise UserError(
            "A model of the CIC-IDS2017 columns cannot learn from a site's traffic. Remove "
            "`model` or `fleet` from the config."
        )
    return CicDecoder, CicDetector
